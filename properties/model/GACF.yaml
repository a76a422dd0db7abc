min_clusters: 2
max_clusters: 10
min_cluster_size: 5
max_pair_share: 0.3333
unit_vectors: true
n_components: 16

search: genetic
survivors: niches
population: 20
generations: 200
crossover_rate: 0.5
mutation_rate: 0.2

fitness_rows: 80000
cluster_weights: ratings
diversity_weight: 0
