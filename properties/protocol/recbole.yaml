# RecBole's own split, candidates and metrics, without the filters of our data set presets.
val_interval: ~
user_inter_num_interval: ~
item_inter_num_interval: ~
exclude_seen: ~
split_seed: ~
