# A table is a list of groups, and a group a list of calls to `compare`. Its first model is the reference.
parts:
  # Short runs have a fixed number of epochs, and validate once.
  - &short {epochs: 24, eval_step: 24}
  # The network alone, with items embedded by id, and at its usual size.
  - &network {evidence: false, attribute_weight: 0.0}
  - &small {hidden_size: 64, inner_size: 128, n_layers: 2, hidden_dropout_prob: 0.1, MAX_ITEM_LIST_LENGTH: 64}
  - &unused [101, 102, 103]
  - &sports {dataset: sports-raw/events.csv.gz, items: sports-raw/items.csv.gz}
  - &yelp {dataset: yelp-raw/events.csv.gz, items: yelp-raw/items.csv.gz}
  - &shop {dataset: online-retail/online-retail.csv.gz, items: ~, where: Quantity > 0}
  - &dense_pctm {window: 20, count_decay: 1, tau: 150, head: 7, history_decay: 0.6, popularity_weight: -0.4, max_length: 200}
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
  future:
    - - {<<: *shop, models: "GUESR,RecentPop,OwnItems,PCTM", seeds: [101]}
    - - {<<: *sports, models: "GUESR,RecentPop,OwnItems,PCTM", seeds: [101]}
    - - {<<: *yelp, models: "GUESR,RecentPop,OwnItems,PCTM", seeds: [101]}

  records:
    - - {dataset: sports, models: "GUESR:ids-only", seeds: *unused}
      - {dataset: sports, models: PCTM, take_in_validation: true}
      - {dataset: sports, models: "SASRec:one-pass", <<: *sparse, epochs: 60, eval_step: 6, stopping_step: 1}
    - - {<<: *sports, protocol: loo, models: GUESR, seeds: *unused}
    - - {dataset: yelp-s3, models: "GUESR:ids-only", seeds: *unused}
      - {dataset: yelp-s3, models: "SASRec:one-pass", <<: *sparse, epochs: 60, eval_step: 6, stopping_step: 1}
    - - {<<: *yelp, protocol: loo, models: GUESR, seeds: *unused}
    - - {dataset: ml-1m, models: "GUESR:ids-only", seeds: [101, 102]}
      - {dataset: ml-1m, models: PCTM, take_in_validation: true, <<: *dense_pctm}
      - {dataset: ml-1m, models: "SASRec:one-pass", <<: *dense, epochs: 30, eval_step: 5, stopping_step: 1}
    - - {dataset: ml-1m, models: "GUESR:ids-only", seeds: [103], epochs: 32}

  ablations:
    - - {dataset: sports, models: "GUESR,GUESR:no-gcl,GUESR:no-weights,GUESR:no-bcs", seeds: 2, <<: [*short, *network]}
      - {dataset: sports, models: "GUESR:attributes", seeds: 2, evidence: false, <<: *short}
    - - {dataset: sports, models: "GUESR:paper,GUESR:paper+no-gcl,GUESR:paper+no-weights,GUESR:paper+no-bcs", seeds: 2, <<: *short}

  enhanced:
    - - {dataset: sports, models: "SASRec:one-pass,ESASRec:one-pass", seeds: 2, <<: [*short, *sparse]}
    - - {dataset: sports, models: "GRU4Rec:one-pass,EGRU4Rec:one-pass", seeds: 2, <<: [*short, *sparse_gru]}

  protocols:
    - - {dataset: ml-1m, protocol: time, models: "BPR,Pop,EASE,GUESR", BPR: *bpr, GUESR: &brief {epochs: 6, eval_step: 2, <<: [*network, *small]}}
    - - {dataset: ml-1m, protocol: random, models: "BPR,Pop,EASE,GUESR", BPR: *bpr, GUESR: *brief}
    - - {dataset: sports, protocol: time, models: "BPR,Pop,GUESR", BPR: *bpr, GUESR: {<<: [*short, *network]}}
    - - {dataset: sports, protocol: random, models: "BPR,Pop,GUESR", BPR: *bpr, GUESR: {<<: [*short, *network]}}
