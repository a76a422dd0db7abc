# Over RecBole's defaults for SASRec.
crop_ratio: 0.6         # the share of a sequence that a crop keeps
mask_ratio: 0.3         # the share of its items that a mask hides
reorder_ratio: 0.6      # the share that a reorder shuffles
sequence_cl_weight: 0.1
sequence_cl_temperature: 1.0
train_batch_size: 256   # the other sequences of a batch are the negatives
