# The item graph and its contrastive task, for every model that has them. See docs/guesr.md.
graph_window: 3               # n of Eq. 1: the farthest apart that two linked items stand
graph_threshold: 0.001        # epsilon: edges with a lower normalised weight are dropped
graph_weighted: true          # false counts each linked pair once
view_depth: 2                 # D, and the number of LightGCN layers
view_fanout: 4                # neighbours drawn for each node of a view
n_anchors: 128                # items contrasted in each step
bucket_sampling: true         # false takes negatives from all other items
n_buckets: 32                 # K, at most
bucket_distance_weight: 0.8   # lambda of Eq. 3
cl_temperature: 0.5           # tau of Eq. 7
cl_weight: 0.02               # theta_2 of Eq. 9
