# GUESR-BCS of the paper's ablation: contrastive negatives from all other items.
bucket_sampling: false
