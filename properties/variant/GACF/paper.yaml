# The printed search, with the limits on clusters of the paper's Example 1.
min_clusters: 2
max_clusters: 10
min_cluster_size: 20
max_pair_share: 1
unit_vectors: false
n_components: ~
mutation_rate: 0.1
cluster_weights: equal
diversity_weight: 1
survivors: children
patience: ~
local_rounds: 0
fitness_rows: 80000
