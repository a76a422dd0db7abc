# Each user's ratings at random, 90/10. Validation rows come out of the 90, and go back in for the test.
eval_args: {split: {RS: [0.81, 0.09, 0.1]}, group_by: user, order: RO, mode: labeled}
metrics: [MAE, RMSE, UserMAE, RatingPrecision, RatingRecall]
valid_metric: MAE
topk: [5]
relevant_above: 3
eval_batch_size: 262144
val_interval: ~
