# Each user's rows at random, 80/10/10. Inputs hold later events, so this is not next-item prediction.
eval_args: {split: {RS: [0.8, 0.1, 0.1]}, group_by: user, order: RO, mode: full}
