# KMeansCF, PCAGAKM and GACF start from this file. docs/gacf.md explains each key.
similarity: pearson
neighbourhood: per_item
n_neighbours: 40
shrinkage: 300
amplification: 1.5
damping: 0.01
baseline: biases
bias_penalty: 3

rank_similarity: cosine
rank_neighbourhood: per_item
rank_neighbours: 20

epochs: 1
train_neg_sample_args: ~
