# The printed model, with only the repairs that it needs.
recency_weight: 0.0
graph_neighbours: 0
interest_residual: false
user_weight: 1.0
loss_type: BCE
n_negatives: 64
negative_power: 0.0
bucket_negatives: 0.0
bucket_distance_weight: 0.8
lookahead_weight: 0.0
earliness_weight: 0.0
cl_interval: 1
learner: adam
weight_decay: 0.000001
average_share: 0.0
evidence: false
attribute_weight: 0.0
