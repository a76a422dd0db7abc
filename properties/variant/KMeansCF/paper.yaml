# K-means on the ratings as they are. It applies to PCAGAKM too.
n_clusters: 10
unit_vectors: false
n_components: ~
