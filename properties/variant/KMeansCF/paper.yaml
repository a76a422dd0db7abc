n_clusters: 10
unit_vectors: false
n_components: ~
