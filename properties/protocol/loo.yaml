# Each user's last row tests and the one before validates.
# Every protocol but `recbole` starts from this file.
eval_args: {split: {LS: valid_and_test}, group_by: user, order: TO, mode: full}
metrics: [Recall, NDCG, MRR]
topk: [10, 20]
valid_metric: NDCG@10
exclude_seen: auto
take_in_validation: auto
split_seed: 2020
normalize_all: ~
