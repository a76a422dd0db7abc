# `auto` is derived from the training rows; docs/guesr.md has the rules. Graph keys are in GraphContrast.yaml.
MAX_ITEM_LIST_LENGTH: auto

hidden_size: 64
inner_size: 128               # width of the Transformer's feed-forward network
n_layers: auto
n_heads: 2
hidden_dropout_prob: auto
attn_dropout_prob: 0.0
initializer_range: 0.02
recency_weight: auto          # of the prefix's recency-weighted mean in the Transformer's input
graph_neighbours: 20          # strongest edges that feed an item's vector; 0 for no graph layer
attribute_weight: 0.0         # of the mean embedding of an item's attribute values in its vector

n_interests: 2                # R
routing_rounds: 2             # T
interest_residual: true       # add the last sequential pattern to each interest
user_weight: 0.1              # of the user vector in Eq. 6

loss_type: CE                 # sampled softmax; BCE is Eq. 8
n_negatives: auto             # in each pool; a run of a step's targets shares one
negative_power: 0.5           # negatives are drawn by this power of popularity
bucket_negatives: 0.6         # share of a pool drawn from the buckets of its queries' items
bucket_distance_weight: 1.0   # those negatives are best from buckets that follow the vectors alone
mask_seen_negatives: auto     # a user's earlier items are no negatives
lookahead_weight: auto        # of the items after a target, as further positives
earliness_weight: auto        # of the learned shift for targets long before their history's end
prediction_weight: 1.0        # theta_1 of Eq. 9
train_neg_sample_args: ~

train_batch_size: auto        # targets in a step
learner: adamw
learning_rate: 0.003
weight_decay: auto            # theta_3 of Eq. 9
average_share: 0.2            # of the steps so far that the averaged weights reach back over
precision: auto               # of training's matrix products
epochs: 100
stopping_step: 5
