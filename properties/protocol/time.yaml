# Each user's rows by time, 80/10/10: the GUESR paper's split.
eval_args: {split: {RS: [0.8, 0.1, 0.1]}, group_by: user, order: TO, mode: full}
