# Train SASRec or GRU4Rec on every position of packed sequences, with GUESR's sampled softmax.
one_pass: true
n_negatives: 512            # in each pool; a run of a step's targets shares one
negative_power: 0.5         # negatives are drawn by this power of popularity
mask_seen_negatives: true   # where `exclude_seen` hides a user's earlier items, they are no negatives either
lookahead_weight: 0.0       # of the items after a target, as further positives
learning_rate: 0.003
