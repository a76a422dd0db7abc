# The comparison in docs/reference/baselines.md, sized for about an hour on one core. Nothing here is tuned.
dataset: ml-100k
MAX_ITEM_LIST_LENGTH: 10

# These encode a window for each target, so they get few epochs, and many small steps to learn in them.
GRU4Rec: &slow {epochs: 10, train_batch_size: 256, learning_rate: 0.002}
Caser: *slow
SASRec: *slow
SRGNN: *slow
GCSAN: *slow
BERT4Rec: *slow
CL4SRec: *slow
S3Rec: {<<: *slow, pretrain_epochs: 2}
EGRU4Rec: &enhanced {<<: *slow, n_anchors: 256}
ECaser: *enhanced
ESASRec: *enhanced

# A model's section also reaches its variants, so these restate the variant's own batch size and rate.
GRU4Rec:one-pass: &one-pass {epochs: 50, train_batch_size: 2048, learning_rate: 0.003}
SASRec:one-pass: *one-pass
EGRU4Rec:one-pass: *one-pass
ESASRec:one-pass: *one-pass
GUESR: {epochs: 50}
