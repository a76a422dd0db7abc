# GUESR-GCL of the paper's ablation: no contrastive loss.
cl_weight: 0.0
