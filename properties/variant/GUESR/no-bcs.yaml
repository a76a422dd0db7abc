# GUESR-BCS of the paper's ablation: no buckets, for either kind of negatives.
bucket_sampling: false
