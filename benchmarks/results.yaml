# What results.py runs. A table names its data sets and its rows, which are defined above it.

# The settings of GUESR's rivals, on sparse and on dense data. GUESR has its defaults everywhere.
rivals:
  - &one_pass {learner: adamw, train_batch_size: 3072, epochs: 200, eval_step: 4, stopping_step: 3}
  - &few_negatives {n_negatives: 256, mask_seen_negatives: false}
  - &bpr {epochs: 60, eval_step: 10, stopping_step: 0, learning_rate: 0.003, train_batch_size: 8192}
  - &sparse
    SASRec: {<<: [*one_pass, *few_negatives]}
    # What `tune` tries for SASRec. Until it has run, each key has its first value.
    trials: 24
    search:
      learning_rate: [0.003, 0.001]
      weight_decay: [0.1, 0.3, 0.7]
      hidden_size: [64, 128]
      inner_size: [128, 256]
      n_layers: [1, 2]
      hidden_dropout_prob: [0.5, 0.3]
      attn_dropout_prob: [0.0, 0.3]
      MAX_ITEM_LIST_LENGTH: [32, 64]
      lookahead_weight: [0.5, 0.0]
    GRU4Rec: {<<: [*one_pass, *few_negatives], weight_decay: 0.1, hidden_size: 64, MAX_ITEM_LIST_LENGTH: 32, lookahead_weight: 0.5}
    BPR: *bpr
  - &dense
    SASRec: *one_pass
    trials: 12
    search:
      learning_rate: [0.003, 0.001]
      weight_decay: [0.1, 0.3]
      hidden_size: [64, 128]
      inner_size: [128, 256]
      n_layers: [2, 3]
      hidden_dropout_prob: [0.1, 0.2]
      attn_dropout_prob: [0.0, 0.1]
      MAX_ITEM_LIST_LENGTH: [64, 128]
    GRU4Rec: {<<: *one_pass, weight_decay: 0.1, dropout_prob: 0.1, MAX_ITEM_LIST_LENGTH: 64}
    # Its authors' settings for MovieLens-1M. Its defaults are theirs for Sports.
    PCTM: {window: 20, count_decay: 1, tau: 150, head: 7, history_decay: 0.6, popularity_weight: -0.4, max_length: 200}
    BPR: *bpr

sources:
  - &sports {rivals: *sparse, tuned_on: sports}
  - &yelp {rivals: *sparse, tuned_on: yelp-s3}
  - &movies {rivals: *dense, tuned_on: ml-1m}
  - &all_ratings {dataset: ml-1m, val_interval: ~}
  - &sports_raw {dataset: sports-raw/events.csv.gz, items: sports-raw/items.csv.gz}
  - &yelp_raw {dataset: yelp-raw/events.csv.gz, items: yelp-raw/items.csv.gz}

datasets:
  # Under loo. Seen items are hidden, but where the name says repeats.
  sports: {<<: *sports, settings: {dataset: sports}}
  yelp-s3: {<<: *yelp, settings: {dataset: yelp-s3, exclude_seen: true}}
  yelp-s3-repeats: {<<: *yelp, settings: {dataset: yelp-s3, exclude_seen: false}}
  ml-1m: {<<: *movies, settings: *all_ratings}
  sports-raw: {<<: *sports, settings: {<<: *sports_raw, protocol: loo}}
  yelp-raw: {<<: *yelp, settings: {<<: *yelp_raw, protocol: loo, exclude_seen: true}}
  yelp-raw-repeats: {<<: *yelp, settings: {<<: *yelp_raw, protocol: loo, exclude_seen: false}}
  # Under future.
  online-retail:
    rivals: *sparse
    tuned_on: online-retail
    settings: {dataset: online-retail/online-retail.csv.gz, where: Quantity > 0, protocol: future}
  sports-future: {<<: *sports, settings: {<<: *sports_raw, protocol: future}}
  yelp-future: {<<: *yelp, settings: {<<: *yelp_raw, protocol: future}}
  # Under the paper's splits.
  ml-1m-time: {<<: *movies, settings: {<<: *all_ratings, protocol: time}}
  ml-1m-random: {<<: *movies, settings: {<<: *all_ratings, protocol: random}}
  sports-time: {<<: *sports, settings: {dataset: sports, protocol: time}}
  sports-random: {<<: *sports, settings: {dataset: sports, protocol: random}}

# A row is a model and its settings. `like` adds the settings of one of the rivals above.
rows:
  GUESR: {model: GUESR}
  GUESR-ids: {model: "GUESR:ids-only"}
  Pop: {model: Pop}
  RecentPop: {model: RecentPop}
  OwnItems: {model: OwnItems}
  EASE: {model: EASE}
  BPR: {model: BPR, like: BPR}
  # Its authors fit it on the validation rows too. Under future every model is.
  PCTM: {model: PCTM, like: PCTM, take_in_validation: true}
  SASRec: {model: "SASRec:one-pass", like: SASRec}
  SASRec+evidence: {model: "SASRec:one-pass+evidence", like: SASRec}
  SASRec+evidence-ids: {model: "SASRec:one-pass+evidence+ids-only", like: SASRec}
  ESASRec: {model: "ESASRec:one-pass", like: SASRec}
  ESASRec+evidence: {model: "ESASRec:one-pass+evidence", like: SASRec}
  GRU4Rec: {model: "GRU4Rec:one-pass", like: GRU4Rec}
  GRU4Rec+evidence: {model: "GRU4Rec:one-pass+evidence", like: GRU4Rec}
  EGRU4Rec: {model: "EGRU4Rec:one-pass", like: GRU4Rec}
  EGRU4Rec+evidence: {model: "EGRU4Rec:one-pass+evidence", like: GRU4Rec}
  no-graph-counts: {model: GUESR, ignored_evidence: [graph]}
  no-own-history: {model: GUESR, ignored_evidence: [own]}
  no-trend: {model: GUESR, ignored_evidence: [trend]}
  no-text: {model: GUESR, ignored_evidence: [text]}
  # The network alone, until its validation score stops rising.
  network: &network {model: "GUESR:no-evidence", epochs: 200}
  no-graph-layer: {<<: *network, graph_neighbours: 0}
  no-weights: {<<: *network, model: "GUESR:no-evidence+no-weights"}
  no-buckets: {<<: *network, model: "GUESR:no-evidence+no-bcs"}
  no-capsules: {<<: *network, n_interests: 0}
  no-contrast: {<<: *network, model: "GUESR:no-evidence+no-gcl"}
  paper: {<<: *network, model: "GUESR:paper"}
  paper-no-contrast: {<<: *network, model: "GUESR:paper+no-gcl"}
  paper-no-weights: {<<: *network, model: "GUESR:paper+no-weights"}
  paper-no-buckets: {<<: *network, model: "GUESR:paper+no-bcs"}

columns: [recall@10, ndcg@10, rare_recall@10]

tables:
  future:
    datasets: [online-retail, sports-future, yelp-future]
    rows: [GUESR, RecentPop, OwnItems, PCTM, EASE, SASRec, SASRec+evidence]
    baseline: SASRec+evidence
    columns: [recall@10, ndcg@10, live_ndcg@10]
    seeds: &three [201, 202, 203]
  records-ids:
    datasets: [sports, yelp-s3, yelp-s3-repeats, ml-1m]
    rows: [GUESR-ids, PCTM, SASRec, SASRec+evidence-ids]
    baseline: PCTM
    seeds: &five [201, 202, 203, 204, 205]
  records-everything:
    datasets: [sports-raw, yelp-raw, yelp-raw-repeats, ml-1m]
    rows: [GUESR, PCTM]
    baseline: PCTM
    seeds: *five
  # Under loo most sets hide a user's own items, so the shop is here to show what those are worth.
  parts-evidence:
    datasets: [sports-raw, yelp-raw, ml-1m, online-retail]
    rows: [GUESR, no-graph-counts, no-own-history, no-trend, no-text, network]
    baseline: GUESR
    seeds: *three
  parts-network:
    datasets: &benchmarks [sports, yelp-s3, ml-1m]
    rows: [network, no-graph-layer, no-weights, no-buckets, no-capsules, no-contrast]
    baseline: network
    seeds: *three
  # The paper's Table 3, on the model as it is printed.
  printed:
    datasets: [sports]
    rows: [paper, paper-no-contrast, paper-no-weights, paper-no-buckets]
    baseline: paper
    seeds: *three
  # The paper's Table 4.
  enhanced-sasrec-alone: {datasets: *benchmarks, rows: [SASRec, ESASRec], baseline: SASRec, seeds: *three}
  enhanced-gru4rec-alone: {datasets: *benchmarks, rows: [GRU4Rec, EGRU4Rec], baseline: GRU4Rec, seeds: *three}
  enhanced-sasrec-evidence:
    {datasets: *benchmarks, rows: [SASRec+evidence, ESASRec+evidence], baseline: SASRec+evidence, seeds: *three}
  enhanced-gru4rec-evidence:
    {datasets: *benchmarks, rows: [GRU4Rec+evidence, EGRU4Rec+evidence], baseline: GRU4Rec+evidence, seeds: *three}
  # The paper's Table 2.
  protocols:
    datasets: [ml-1m-time, ml-1m-random, sports-time, sports-random]
    rows: [Pop, BPR, EASE, GUESR]
    columns: [recall@10, ndcg@10]
    seeds: [201]
