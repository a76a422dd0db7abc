import numpy as np
import pytest
import torch
from recbole.trainer import Trainer

import recbole_guesr
from recbole_guesr.errors import UserError
from recbole_guesr.models.guesr.model import GUESR
from recbole_guesr.models.guesr.settings import batch_size
from recbole_guesr.models.guesr.trainer import GUESRTrainer
from tests.support import config_for, loaders_for, rows_of, walks, write_dataset

QUICK = {"hidden_size": 16, "inner_size": 16, "train_batch_size": 96, "epochs": 2, "show_progress": False}
CATEGORIES = {f"i{item}": f"all c{item // 10}" for item in range(30)}


def build(dataset="shop", **settings):
    loaders = loaders_for("GUESR", dataset, **QUICK | settings)
    return GUESR(loaders[0].config, loaders[0].dataset), loaders


def trained_weights(dataset="shop", **settings):
    model, (train, *_) = build(dataset, **settings)
    GUESRTrainer(train.config, model).fit(train, saved=False, verbose=False)
    return model.state_dict()


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture(autouse=True)
def shop(scratch_directory):
    write_dataset(rows_of(walks()), categories=CATEGORIES)


def test_defaults_learn_the_next_item_and_are_recorded_resolved():
    record = recbole_guesr.train("GUESR", "shop", epochs=3, show_progress=False)
    assert record["test_result"]["ndcg@10"] > 0.7
    assert record["train_targets"] == sum(len(items) - 3 for items in walks().values())
    assert record["details"]["buckets"] == 3
    saved = torch.load(record["checkpoint"])["config"]
    assert [key for key in GUESR.settings_class.model_fields if saved[key] == "auto"] == ["precision"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"variant": name} for name in ["paper", "no-gcl", "no-weights", "no-bcs", "paper+no-gcl"]),
        {"learning_rate": 0.1},
        {"weight_decay": 0.0},
        {"learner": "sgd"},
        {"clip_grad_norm": {"max_norm": 0.01}},
        {"MAX_ITEM_LIST_LENGTH": 3},
        {"train_batch_size": 20},
        {"n_layers": 2},
        {"n_heads": 4},
        {"attn_dropout_prob": 0.5},
        {"n_interests": 0},
        {"n_interests": 1},
        {"n_interests": 3},
        {"graph_threshold": 1.0},
        {"mask_seen_negatives": True},
        {"lookahead_weight": 0.0},
        {"earliness_weight": 0.0},
        {"attribute_weight": 1.0},
        {"average_share": 1.0},
        {"precision": "bfloat16"},
        {"seed": 1},
    ],
    ids=str,
)
def test_a_setting_changes_what_is_learned(settings):
    base = {"precision": "float32", "epochs": 1}
    changed = trained_weights(**base | settings)["item_embedding.weight"]
    assert changed.isfinite().all()
    assert not torch.equal(changed, trained_weights(**base)["item_embedding.weight"])


def test_one_seed_gives_one_result_on_two_threads():
    write_dataset(rows_of(walks(users=400, items=600)), "large")
    torch.set_num_threads(2)
    try:
        runs = [trained_weights("large", hidden_size=64, train_batch_size=1500, epochs=1) for _ in range(2)]
    finally:
        torch.set_num_threads(1)
    assert same(*runs)


def test_held_out_rows_change_neither_the_graph_nor_the_weights():
    sequences = list(walks().items())
    swapped = {user: items[:-2] + sequences[n - 1][1][-2:] for n, (user, items) in enumerate(sequences)}
    write_dataset(rows_of(swapped), "swapped", categories=CATEGORIES)
    weights = trained_weights()
    assert weights["graph_layer.weights"].any()
    assert same(weights, trained_weights("swapped"))


def test_an_epoch_holds_every_training_pair_once_in_long_histories_too():
    _, (train, *_) = build(MAX_ITEM_LIST_LENGTH=3)
    items, offsets = train.dataset.histories()
    users = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    expected = [(users[n], items[n - 1], items[n]) for n in range(1, len(items)) if users[n] == users[n - 1]]
    batches, found = list(train), []
    for batch in batches:
        named, cells = batch.touched[batch.slots], batch.cells
        targets = named[batch.positions.numel() :][: len(cells)]
        found += map(tuple, torch.stack([batch.users, named[cells], targets], dim=1).tolist())
    assert sorted(found) == sorted(expected)
    assert (len(batches), len(found)) == (len(train), train.sample_size)


@pytest.mark.parametrize("mask_seen", [False, True])
def test_no_target_is_a_negative_in_its_own_pool(mask_seen):
    write_dataset(rows_of(walks(users=150)), "large")
    _, (train, *_) = build("large", train_batch_size=5000, n_negatives=9, mask_seen_negatives=mask_seen)
    (batch,) = train
    named, count = batch.touched[batch.slots][batch.positions.numel() :], len(batch.cells)
    pools = named[count:].view(-1, 9)
    assert len(pools.unique(dim=0)) > 2
    runs = zip(named[:count].tensor_split(len(pools)), pools, strict=True)
    own = torch.cat([targets[:, None] == pool for targets, pool in runs])
    assert batch.excluded[own].all()
    assert torch.equal(batch.excluded, own) != mask_seen


@pytest.mark.parametrize(("variant", "favoured"), [(None, True), ("no-gcl", True), ("no-bcs", False)])
def test_pools_favour_the_buckets_of_their_queries(variant, favoured):
    sequences = {
        f"u{user}": [f"i{user % 3}{step % 10}" for step in range(user, user + 9)] for user in range(600)
    }
    write_dataset(rows_of(sequences), "three", categories={f"i{n:02}": f"c{n // 10}" for n in range(30)})
    _, (train, *_) = build("three", variant=variant, train_batch_size=5000, n_negatives=9)
    (batch,) = train
    named = batch.touched[batch.slots][batch.positions.numel() :]
    targets, pools = ((named - 1) // 10).split([len(batch.cells), batch.corrections.numel()])
    runs = zip(targets.tensor_split(12), pools.view(12, 9), strict=True)
    alike = torch.cat([run[:, None] == pool for run, pool in runs]).float().mean()
    assert alike == pytest.approx(0.6 + 0.4 / 3 if favoured else 1 / 3, abs=0.08)


def test_earliness_favours_the_items_that_close_histories():
    """After `fork`, `old` comes more often, but only long before a history's end."""
    middle = [f"i{step}" for step in range(8)]
    sequences = {
        f"u{user}": ["fork", "old", *middle] if user % 3 else [*middle, "fork", "new"] for user in range(300)
    }
    write_dataset(rows_of({user: [*items, "x", "y"] for user, items in sequences.items()}), "drift")

    def best(**settings):
        own = {
            "variant": "no-evidence",
            "MAX_ITEM_LIST_LENGTH": 1,
            "user_weight": 0.0,
            "graph_neighbours": 0,
            "learning_rate": 0.03,
        }
        path = recbole_guesr.train("GUESR", "drift", **QUICK | own | settings, eval_step=0)["checkpoint"]
        return recbole_guesr.load(path).recommend(history=["fork"], k=1)["item_id"].item()

    assert (best(), best(earliness_weight=0.0)) == ("new", "old")


@pytest.mark.parametrize(("rows", "window"), [(18, 32), (19, 64)])
def test_the_window_follows_the_training_rows_of_a_user(rows, window):
    write_dataset(rows_of(walks(shortest=rows, longest=rows)), "lengths")
    model, (_, valid, _) = build("lengths")
    assert model.max_seq_length == valid.dataset[torch.arange(2)]["item_id_list"].shape[1] == window


def test_attribute_embeddings_need_an_attribute():
    with pytest.raises(UserError, match="attribute_weight needs an item attribute"):
        build(attribute_weight=1.0, attribute_field=None)


@pytest.mark.parametrize("settings", [{}, {"exclude_seen": False}, {"protocol": "time"}, {"topk": [10, 28]}])
@pytest.mark.parametrize(
    ("name", "variant"), [("GUESR", None), ("SASRec", "one-pass"), ("GRU4Rec", "one-pass")]
)
def test_screened_lists_give_the_metrics_of_full_scores(name, variant, settings):
    train, valid, _ = loaders_for(name, variant=variant, **settings)
    model = train.config.model_class(train.config, train.dataset)
    full = Trainer(train.config, model).evaluate(valid, load_best_model=False)
    model.full_sort_predict = None
    screened = model.trainer_class(train.config, model).evaluate(valid, load_best_model=False)
    assert screened == full
    assert screened["ndcg@10"] > 0


@pytest.mark.parametrize(("name", "variant"), [("GUESR", None), ("GRU4Rec", "one-pass")])
def test_recboles_mixed_precision_and_a_bfloat16_model_run_on_a_cpu(name, variant):
    train, valid, _ = loaders_for(
        name, variant=variant, enable_amp=True, epochs=4, train_batch_size=96, learning_rate=0.02
    )
    trainer = Trainer(train.config, train.config.model_class(train.config, train.dataset))
    trainer.fit(train, saved=False, verbose=False)
    trainer.model.bfloat16()
    assert trainer.evaluate(valid, load_best_model=False)["ndcg@10"] > 0.4


@pytest.mark.parametrize(("name", "variant"), [("GUESR", None), ("SASRec", "one-pass")])
def test_a_subclass_is_ranked_by_its_own_scores(name, variant):
    train, valid, _ = loaders_for(name, variant=variant)

    class Oracle(train.config.model_class):
        def full_sort_predict(self, interaction):
            return answers[interaction["user_id"] - 1]

    answers = torch.from_numpy(valid.relevant.toarray()).float()
    trainer = Oracle.trainer_class(train.config, Oracle(train.config, train.dataset))
    result = trainer.evaluate(valid, load_best_model=False)
    assert result["ndcg@10"] == 1


def test_the_batch_grows_with_the_embedding_tables():
    assert [batch_size(10**7, embeddings) for embeddings in (10**4, 4 * 10**5, 10**7)] == [
        3072,
        20_000,
        32_768,
    ]
    assert batch_size(6000, 10**7) == 100


def test_an_epoch_depends_on_its_number_alone():
    _, (train, *_) = build()
    first, second = (vars(next(iter(train))) for _ in range(2))
    train.epoch = 1
    assert same(second, vars(next(iter(train))))
    assert not same(first, second)


def test_predict_equals_full_sort_predict():
    model, (train, valid, _) = build(learning_rate=0.05)
    GUESRTrainer(train.config, model).fit(train, saved=False, verbose=False)
    rows = valid.dataset[torch.arange(9)]
    scores = model.eval().full_sort_predict(rows)
    torch.testing.assert_close(model.predict(rows), scores[torch.arange(9), rows["item_id"]])
    alone = model.full_sort_predict(valid.dataset[torch.tensor([4])])
    torch.testing.assert_close(alone[0], scores[4])
    assert model.user_vectors(torch.tensor([1])).any()
    assert not model.user_vectors(torch.tensor([0])).any()


def test_scores_follow_newly_loaded_weights():
    model, (_, valid, _) = build()
    other, _ = build(seed=5)
    rows = valid.dataset[torch.arange(3)]
    model.eval().full_sort_predict(rows)
    model.load_state_dict(other.state_dict())
    assert torch.equal(model.full_sort_predict(rows), other.eval().full_sort_predict(rows))


def test_a_padded_batch_gets_the_full_softmax_loss():
    model, (train, *_) = build(hidden_dropout_prob=0.0)
    rows = train.dataset[torch.arange(20)]
    loss = model.calculate_loss(rows)
    loss.backward()
    expected = torch.nn.functional.cross_entropy(model.full_sort_predict(rows)[:, 1:], rows["item_id"] - 1)
    torch.testing.assert_close(loss, expected)
    assert model.item_embedding.weight.grad.any()


def test_the_contrastive_loss_is_added_with_its_weight():
    model, (train, *_) = build(cl_weight=0.5, cl_interval=3, prediction_weight=2.0)
    plain, _ = build(variant="no-gcl")
    batch = next(iter(train))
    contrast = model.contrast(model.item_embedding.weight, batch.views, batch.view_negatives)
    expected = 2 * plain.eval().calculate_loss(batch) + 3 * 0.5 * contrast
    torch.testing.assert_close(model.eval().calculate_loss(batch), expected)


def test_the_checkpoint_holds_the_weights_that_were_validated():
    model, (train, valid, _) = build(epochs=3, average_share=1.0, learning_rate=0.03)
    trainer = GUESRTrainer(train.config, model)
    _, best = trainer.fit(train, valid, verbose=False)
    assert trainer.evaluate(valid, load_best_model=True) == best


@pytest.mark.parametrize(
    "sequences",
    [
        {"a": "1234567"},
        {"a": "1234", "b": "2345", "c": "567", "d": "1"},
        {"a": "11111", "b": "22222"},
        {"a": "1111"},
    ],
    ids=["one user", "short users", "no edges", "one item"],
)
def test_tiny_data_trains(sequences):
    write_dataset(rows_of(sequences), "tiny")
    record = recbole_guesr.train("GUESR", "tiny", epochs=2, exclude_seen=True, show_progress=False)
    repeats_only = len(set(sequences["a"])) == 1
    assert record["test_result"]["recall@10"] == (0 if repeats_only else 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"view_depth": 5, "view_fanout": 10}, "111,111 items"),
        ({"n_interests": -1}, "n_interests"),
        ({"hidden_dropout_prob": "high"}, "hidden_dropout_prob"),
        ({"learner": "sparse_adam"}, "learner"),
        ({"learner": "sgd", "muon": True}, "learner=adamw"),
        ({"loss_type": "BPR"}, "loss_type"),
    ],
)
def test_a_bad_setting_is_refused_before_data_is_read(settings, message):
    with pytest.raises(UserError, match=message):
        config_for("GUESR", **settings)
