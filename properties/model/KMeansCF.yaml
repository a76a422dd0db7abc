# PCAGAKM starts from this file.
n_clusters: 4
kmeans_iterations: 25
unit_vectors: true
n_components: 16
