# A table is a list of groups, and a group a list of calls to `compare`. Its first model is the reference.
parts:
  # Short runs have a fixed number of epochs, and validate once.
  - &short {epochs: 24, eval_step: 24}
  # GUESR's sizes and loss. The weight decay was chosen on Sports' validation rows, where lookahead made no gain.
  - &sparse
    learner: adamw
    weight_decay: 0.1
    n_layers: 1
    inner_size: 128
    attn_dropout_prob: 0.0
    MAX_ITEM_LIST_LENGTH: 32
    train_batch_size: 3072
    n_negatives: 256
    mask_seen_negatives: false
    lookahead_weight: 0.5
  - &dense
    learner: adamw
    weight_decay: 0.1
    inner_size: 128
    hidden_dropout_prob: 0.1
    attn_dropout_prob: 0.0
    MAX_ITEM_LIST_LENGTH: 64
    train_batch_size: 3072
  - &sparse_gru
    learner: adamw
    weight_decay: 0.1
    hidden_size: 64
    MAX_ITEM_LIST_LENGTH: 32
    train_batch_size: 3072
    n_negatives: 256
    mask_seen_negatives: false
    lookahead_weight: 0.5
  - &bpr {epochs: 60, eval_step: 10, stopping_step: 0, learning_rate: 0.003, train_batch_size: 8192}

tables:
  records:
    - - {dataset: sports, models: GUESR, seeds: 3}
      - {dataset: sports, models: "SASRec:one-pass", <<: *sparse, epochs: 60, eval_step: 6, stopping_step: 1}
    - - {dataset: yelp-s3, models: GUESR, seeds: 3}
      - {dataset: yelp-s3, models: "SASRec:one-pass", <<: *sparse, epochs: 60, eval_step: 6, stopping_step: 1}
    - - {dataset: ml-1m, models: GUESR, seeds: 3}
      - {dataset: ml-1m, models: "SASRec:one-pass", <<: *dense, epochs: 30, eval_step: 5, stopping_step: 1}

  ablations:
    - - {dataset: sports, models: "GUESR,GUESR:no-gcl,GUESR:no-weights,GUESR:no-bcs,GUESR:attributes", seeds: 2, <<: *short}
    - - {dataset: sports, models: "GUESR:paper,GUESR:paper+no-gcl,GUESR:paper+no-weights,GUESR:paper+no-bcs", seeds: 2, <<: *short}

  enhanced:
    - - {dataset: sports, models: "SASRec:one-pass,ESASRec:one-pass", seeds: 2, <<: [*short, *sparse]}
    - - {dataset: sports, models: "GRU4Rec:one-pass,EGRU4Rec:one-pass", seeds: 2, <<: [*short, *sparse_gru]}

  protocols:
    - - {dataset: ml-1m, protocol: time, models: "BPR,Pop,EASE,GUESR", BPR: *bpr, GUESR: &brief {epochs: 6, eval_step: 2}}
    - - {dataset: ml-1m, protocol: random, models: "BPR,Pop,EASE,GUESR", BPR: *bpr, GUESR: *brief}
    - - {dataset: sports, protocol: time, models: "BPR,Pop,GUESR", BPR: *bpr, GUESR: *short}
    - - {dataset: sports, protocol: random, models: "BPR,Pop,GUESR", BPR: *bpr, GUESR: *short}
