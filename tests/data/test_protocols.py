"""What every model is shown and scored on."""

import math

import numpy as np
import pytest
import torch
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.utils import init_seed

from recbole_guesr import UserError, train
from tests.support import (
    HEADER,
    config_for,
    loaders_for,
    rows_of,
    tokens_by_user,
    walks,
    write_dataset,
    write_table,
)

# Training counts: a 4, b 3, c 2, d 1, e 0. Ann's test target repeats an item of hers.
SHOP = {"ann": "a b c a", "bob": "a b c e d", "cat": "a b d e c", "dan": "a c"}
SMALL = {"hidden_size": 8, "inner_size": 8, "n_layers": 1, "MAX_ITEM_LIST_LENGTH": 3}


def write_shop():
    write_dataset(rows_of({user: items.split() for user, items in SHOP.items()}))


def queries(loader):
    """For each user, the items left to rank and the relevant ones."""
    found = {}
    for batch, hidden, rows, items in loader:
        allowed = torch.ones(len(batch), loader.dataset.item_num, dtype=torch.bool)
        if hidden is not None:
            allowed[hidden] = False
        for row, user in enumerate(batch["user_id"].tolist()):
            found[user] = (
                set(allowed[row].nonzero().flatten().tolist()) - {0},
                set(items[rows == row].tolist()),
            )
    return found


def test_metrics_equal_a_hand_calculation():
    write_shop()
    record = train("Pop", "shop", topk=[1, 2], valid_metric="NDCG@2")
    # Validation ranks: ann's c is 1st of c, d, e; bob's e is 2nd of d, e; cat's e is 2nd of c, e.
    second = 1 / math.log2(3)
    assert record["best_valid_result"] == pytest.approx(
        {
            "recall@1": 1 / 3,
            "recall@2": 1,
            "ndcg@1": 1 / 3,
            "ndcg@2": (1 + 2 * second) / 3,
            "mrr@1": 1 / 3,
            "mrr@2": 2 / 3,
        },
        abs=1e-4,
    )
    # Test: ann's repeat is hidden, so it misses; bob and cat each have one candidate left.
    assert set(record["test_result"].values()) == {0.6667}
    assert record["split"]["repeated_test_share"] == pytest.approx(1 / 3)
    assert record["split"]["unevaluated_users"] == 1


def test_a_repeat_misses_even_when_k_exceeds_the_catalogue():
    write_shop()
    assert train("Pop", "shop")["test_result"]["recall@20"] == 0.6667


def test_seen_items_compete_when_exclude_seen_is_off():
    write_shop()
    result = train("Pop", "shop", exclude_seen=False)["test_result"]
    assert result["mrr@10"] == pytest.approx((1 + 1 / 4 + 1 / 3) / 3, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"protocol": "loo"},
        {"protocol": "time"},
        {"protocol": "random"},
        {"eval_args": {"mode": "uni3"}},
        {"eval_args": {"mode": "pop3", "split": {"RS": [6, 2, 2]}, "group_by": "none"}},
    ],
)
def test_all_models_get_the_same_rows_and_candidates(settings):
    write_dataset(rows_of(walks(longest=25)))
    views = []
    for seed, model in enumerate(["Pop", "BPR", "SASRec", "GUESR"]):
        training, *held_out = loaders_for(model, seed=seed, MAX_ITEM_LIST_LENGTH=3, **settings)
        views.append((tokens_by_user(training.dataset, training.dataset.inputs), *map(queries, held_out)))
    assert views[0][2]
    assert all(view == views[0] for view in views)


@pytest.mark.parametrize("protocol", ["loo", "time", "random"])
def test_inputs_hold_earlier_phases_only_and_all_of_them_is_hidden(protocol):
    sequences = {f"u{user}": [f"i{user + step}" for step in range(20 + user)] for user in range(5)}
    write_dataset(rows_of(sequences))
    training, valid, test = loaders_for("SASRec", protocol=protocol, MAX_ITEM_LIST_LENGTH=4)
    dataset = training.dataset
    later = [tokens_by_user(dataset, loader.dataset.inter_feat) for loader in (valid, test)]
    for phase, loader in enumerate((valid, test)):
        batch, *_ = next(iter(loader))
        assert not batch["item_id"].any()
        for row, (user, items) in enumerate(sequences.items()):
            known = [item for item in items if all(item not in part[user] for part in later[phase:])]
            ids = dataset.token2id("item_id", known).tolist()
            assert batch["item_id_list"][row].tolist() == ids[-4:]
            assert queries(loader)[row + 1][0] == set(range(1, dataset.item_num)) - set(ids)


def test_training_rows_are_every_prefix_of_the_training_part():
    sequences = walks(users=6)
    write_dataset(rows_of(sequences))
    dataset = loaders_for("SASRec", MAX_ITEM_LIST_LENGTH=4)[0].dataset
    rows = dataset[np.arange(len(dataset))]
    lists = dataset.id2token("item_id", rows["item_id_list"].numpy()).tolist()
    targets = dataset.id2token("item_id", rows["item_id"].numpy()).tolist()
    expected = [
        ((items[:end][-4:] + ["[PAD]"] * 4)[:4], min(end, 4), items[end])
        for items in sequences.values()
        for end in range(1, len(items) - 2)
    ]
    assert list(zip(lists, rows["item_length"].tolist(), targets, strict=True)) == expected


def test_times_are_exact_and_ties_keep_file_order():
    start = 1_700_000_000_000_000_000
    write_dataset([("u", item, 1, start + time) for item, time in zip("zyxwv", [3, 1, 1, 0, 2], strict=True)])
    dataset = loaders_for("SASRec")[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == {"u": list("wyxvz")}


def test_removing_repeats_keeps_the_order_of_ties():
    items = [f"i{number * 7 % 40}" for number in range(60)]
    write_dataset([("u", item, 1, place // 30) for place, item in enumerate(items)])
    dataset = loaders_for("SASRec", rm_dup_inter="first")[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == {"u": items[:40]}


def test_sampled_evaluation_ranks_the_target_among_n_unseen_items():
    write_dataset(rows_of(walks()))
    full, sampled = (queries(loaders_for("BPR", eval_args={"mode": mode})[2]) for mode in ("full", "uni5"))
    for user, (allowed, relevant) in sampled.items():
        assert len(allowed - relevant) == 5
        assert relevant == full[user][1]
        assert allowed <= full[user][0]


@pytest.mark.parametrize(("model", "settings"), [("BPR", {}), ("SASRec", SMALL)])
def test_changing_held_out_rows_leaves_the_trained_weights_alone(model, settings):
    sequences = walks()
    weights = []
    for ending in (["i1", "i2"], ["i9", "i3"]):
        write_dataset(rows_of({user: items + ending for user, items in sequences.items()}))
        negatives = {"train_neg_sample_args": {"distribution": "popularity"}} if model == "BPR" else {}
        weights.append(
            torch.load(train(model, "shop", epochs=1, **settings | negatives)["checkpoint"])["state_dict"]
        )
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])


@pytest.mark.parametrize(("model", "stock_class"), [("BPR", Dataset), ("SASRec", SequentialDataset)])
def test_protocol_recbole_builds_the_rows_of_recboles_own_classes(model, stock_class):
    rows = rows_of(walks())
    write_dataset([rows[place] for place in np.random.default_rng(0).permutation(len(rows))])
    config = config_for(model, protocol="recbole", MAX_ITEM_LIST_LENGTH=6)
    init_seed(config["seed"], True)
    stock = stock_class(config).build()
    for loader, theirs in zip(
        loaders_for(model, protocol="recbole", MAX_ITEM_LIST_LENGTH=6), stock, strict=True
    ):
        ours = loader.dataset.inter_feat
        if model == "BPR":
            ours.sort("user_id")
            theirs.sort("user_id")
        assert set(ours.columns) == set(theirs.inter_feat.columns)
        assert all(torch.equal(ours[name], theirs.inter_feat[name]) for name in ours)


def test_files_split_by_the_user_are_protocol_custom():
    parts = {"a": [("u", "x", 1, 1), ("u", "y", 1, 2)], "b": [("u", "z", 1, 3)], "c": [("u", "w", 1, 4)]}
    for part, rows in parts.items():
        write_table(f"dataset/shop/shop.{part}.inter", HEADER, rows)
    test = loaders_for("SASRec", benchmark_filename=list(parts))[2]
    assert test.config["protocol"] == "custom"
    assert tokens_by_user(test.dataset, test.dataset.inputs) == {"u": ["x", "y", "z"]}
    assert tokens_by_user(test.dataset, test.dataset.inter_feat) == {"u": ["w"]}


def test_ready_made_prefixes_go_to_recboles_own_class():
    for part in "abc":
        header = "user_id:token\titem_id_list:token_seq\titem_id:token"
        write_table(f"dataset/shop/shop.{part}.inter", header, [("u", "x y", "z"), ("v", "y", "x")])
    settings = {"benchmark_filename": list("abc"), "load_col": None, "alias_of_item_id": ["item_id_list"]}
    record = train("GRU4Rec", "shop", epochs=1, topk=3, valid_metric="recall@3", **settings)
    assert (record["protocol"], record["test_result"]["recall@3"]) == ("recbole", 1)
    with pytest.raises(UserError, match="one row per interaction"):
        train("GUESR", "shop", **settings)


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ({"u": "ab", "v": "c"}, "enough rows for protocol=loo"),
        ({"u": "abc", "v": "cde"}, "two training rows"),
    ],
)
def test_data_too_short_to_split_is_refused(sequences, message):
    write_dataset(rows_of(sequences))
    with pytest.raises(UserError, match=message):
        train("SASRec", "shop")
