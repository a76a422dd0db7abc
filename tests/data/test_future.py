"""The `future` protocol."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr import UserError, train
from recbole_guesr.data.future import KINDS, split_by_time
from recbole_guesr.data.splits import TEST, TRAIN, UNUSED, VALID
from recbole_guesr.host.lookup import trainer_for
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.training.run import prepare, run
from recbole_guesr.training.summary import summarise
from tests.support import config_for, loaders_for, rows_of, shop_rows, walks, write_dataset

DAY, START = 86_400, 1_704_067_200  # 2024-01-01
# (user, day, items). Validation is from day 10, and the test from day 20.
VISITS = [
    ("ann", 1, "ab"), ("ann", 4, "c"), ("ann", 11, "ad"), ("ann", 21, "e"), ("ann", 23, "bf"),
    ("bo", 2, "bc"), ("bo", 22, "az"),
    ("cy", 12, "a"), ("cy", 14, "b"), ("cy", 25, "c"),
    ("dee", 24, "ab"), ("dee", 26, "c"),
    ("eve", 3, "def"),
]  # fmt: skip
DATES = {"valid_from": "2024-01-11", "test_from": "2024-01-21"}


def write_visits(visits=VISITS):
    write_dataset([(user, item, 1, START + day * DAY) for user, day, items in visits for item in items])


def asked(loader):
    """(user, history, day, relevant items) of each query."""
    dataset, queries = loader.dataset, loader.histories(np.arange(len(loader.users)))
    users, items = (dataset.field2id_token[field] for field in ("user_id", "item_id"))
    return [
        (
            users[user],
            "".join(sorted(items[queries[np.array([n])].items])),
            (queries.at[n] - START) // DAY,
            "".join(items[loader.relevant[n].indices]),
        )
        for n, user in enumerate(loader.users)
    ]


@pytest.mark.parametrize("model", ["Pop", "SASRec"])
def test_each_kind_of_query_has_its_history_its_time_and_its_visit(model):
    write_visits()
    _, valid, test = loaders_for(model, **DATES)
    found = {kind: asked(RankingDataLoader(test.config, test.dataset, None, kinds=[kind])) for kind in KINDS}
    assert asked(valid) == [("ann", "abc", 4, "ad")]
    assert found == {
        "returning": [("ann", "aabcd", 14, "e"), ("bo", "bc", 14, "az"), ("cy", "ab", 14, "c")],
        "live": [("ann", "aabcde", 23, "bf"), ("dee", "ab", 26, "c")],
        "new": [("dee", "", 14, "ab")],
    }


def test_a_sequential_model_reads_the_rows_before_a_live_visit():
    write_visits()
    test = loaders_for("SASRec", **DATES)[2]
    loader = RankingDataLoader(test.config, test.dataset, None, kinds=["returning", "live"])
    rows, tokens = loader.rows(np.arange(5)), test.dataset.field2id_token["item_id"]
    inputs = [
        tokens[items[:length]]
        for items, length in zip(rows["item_id_list"], rows["item_length"], strict=True)
    ]
    assert ["".join(sorted(each)) for each in inputs] == [history for _, history, _, _ in asked(loader)]
    assert inputs[3][-1] == "e"


def test_the_figures_of_each_kind_are_exact_and_a_new_item_is_a_miss():
    """Before the test, a and b have 3 rows, c and d 2, e and f 1, and z none."""
    write_visits()
    record = train("Pop", "shop", **DATES, topk=[1, 10], valid_metric="recall@1", exclude_seen=False)
    assert (record["test_result"]["recall@1"], record["test_result"]["recall@10"]) == (0.1667, 0.8333)
    assert [record["kinds"][kind]["recall@10"] for kind in ("live", "new")] == [1, 1]
    assert record["split"]["periods"]["test"] == {
        "from": "2024-01-22",
        "to": "2024-01-27",
        "queries": {"returning": 3, "live": 2, "new": 1},
        "new_user_share": pytest.approx(3 / 9),
        "new_item_share": pytest.approx(1 / 9),
    }
    assert "Test from 2024-01-22 to 2024-01-27: 3 returning, 2 live and 1 new queries" in summarise(record)


@given(st.lists(st.integers(0, 40), min_size=10, max_size=80), st.integers(0, 6))
def test_parts_follow_time_and_no_cut_divides_a_time(times, fold):
    times = np.array(times)
    parts = split_by_time(times, fold=fold)
    assert (parts[:, None] <= parts)[times[:, None] <= times].all()


def test_the_cuts_are_at_80_and_90_percent_and_each_fold_is_a_tenth_earlier():
    sizes = [
        np.bincount(split_by_time(np.arange(100), fold=fold), minlength=4).tolist() for fold in (0, 1, 6)
    ]
    assert sizes == [[80, 10, 10, 0], [70, 10, 10, 10], [20, 10, 10, 60]]
    assert (TRAIN, VALID, TEST, UNUSED) == (0, 1, 2, 3)


@pytest.mark.parametrize("unit", [1, 10**3, 10**9])
def test_a_date_is_read_in_the_datas_own_unit(unit):
    times = (START + np.arange(5) * DAY) * unit
    assert split_by_time(times, "2024-01-02", "2024-01-04 00:00+01:00").tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"valid_from": "02/01/2024"}, "is not a date such as"),
        ({"test_from": 2024}, "too small"),
        ({"valid_from": "2024-01-21", "test_from": "2024-01-11"}, "valid_from must come before test_from"),
        ({"test_from": "2030-01-01"}, "only 0 users"),
        ({"test_from": "2024-01-21", "protocol": "loo"}, "applies to protocol=future only"),
        ({"test_from": "2024-01-21", "fold": 1}, "Folds choose their own dates"),
    ],
)
def test_wrong_dates_are_refused(settings, message):
    write_visits()
    with pytest.raises(UserError, match=message):
        train("Pop", "shop", **settings)


def test_a_table_gets_future_where_it_can_be_measured_and_says_why_not(caplog):
    rows = shop_rows(users=400)
    positions = rows.assign(time=rows.groupby("user").cumcount())
    with caplog.at_level("INFO"):
        found = [train("Pop", each)["protocol"] for each in (rows, positions, shop_rows(users=40))]
    assert found == ["future", "loo", "loo"]
    assert "positions in a sequence" in caplog.text
    assert "users with an earlier row come back" in caplog.text
    write_dataset([(*row[:2], 1, row[2]) for row in rows.to_numpy()])
    assert train("Pop", "shop")["protocol"] == "loo"
    with pytest.raises(UserError, match="not real times"):
        train("Pop", positions, protocol="future")


@pytest.mark.parametrize(
    ("protocol", "repeats", "hidden"),
    [("future", 0, True), ("future", 0.05, False), ("loo", 0.05, True), ("loo", 0.3, False)],
)
def test_seen_items_are_candidates_where_users_repeat(protocol, repeats, hidden):
    record = train("Pop", shop_rows(repeats=repeats), protocol=protocol)
    assert record["settings"]["exclude_seen"] is record["split"]["exclude_seen"] is hidden


def test_a_run_on_a_table_has_the_simple_rules_beside_it():
    rows = shop_rows(repeats=0.5)
    record = train("Pop", rows, protocol="future")
    alone = {name: train(name, rows, protocol="future")["test_result"] for name in ("RecentPop", "OwnItems")}
    assert record["baselines"] == alone
    assert alone["OwnItems"]["ndcg@10"] > 2 * alone["RecentPop"]["ndcg@10"]
    assert "OwnItems" in summarise(record)


def test_the_tested_model_has_taken_in_the_validation_period_and_no_more():
    write_visits()
    done = run(config_for("Pop", **DATES))
    assert done.trainer.model.item_cnt.flatten().tolist() == [0, 3, 3, 2, 2, 1, 1, 0]


@pytest.mark.parametrize("model", ["GUESR", "BPR:evidence", "PCTM", "UserKNN"])
def test_no_later_row_changes_a_score(model):
    name, _, variant = model.partition(":")
    rows = shop_rows(repeats=0.3)
    cut, later = rows["time"].quantile(0.9), rows["time"] >= rows["time"].quantile(0.9)
    changed = rows.copy()
    changed.loc[later, "item"] = rows.loc[later, "item"].to_numpy()[::-1]
    changed.loc[later, "time"] += 5 * DAY
    scores = []
    for table in (rows, changed):
        dates = {"valid_from": int(rows["time"].quantile(0.8)), "test_from": int(cut)}
        done = run(config_for(name, table, variant=variant or None, epochs=1, **dates))
        loader = done.loaders[2]
        with torch.no_grad():
            scores.append(done.trainer.model.full_sort_predict(loader.rows(np.arange(len(loader.users)))))
    assert torch.equal(*scores)


def test_the_order_within_a_visit_changes_nothing():
    rows = shop_rows()
    inputs = [
        loaders_for("GUESR", table, protocol="future")[0].dataset.histories().items
        for table in (rows, rows[::-1])
    ]
    assert np.array_equal(*inputs)


def test_a_split_says_how_many_rows_it_leaves_unscored_and_why():
    write_dataset(
        [*rows_of(walks(users=10, shortest=9, longest=9)), *(("late", f"i{n}", 1, 2e9) for n in range(10))]
    )
    record = train("Pop", "shop", eval_args={"split": {"TS": [0.7, 0.2, 0.1]}})
    assert "10 rows are not scored: their users have no training row" in summarise(record)
    record = train("Pop", shop_rows(), fold=2)
    assert list(record["split"]["unscored_rows"]) == ["they come after this fold's test period"]


@pytest.mark.parametrize("model", ["LightGCN", "UserKNN"])
def test_a_saved_model_is_rebuilt_on_the_rows_that_it_learned_from(model):
    """As RecBole's load_data_and_model does it."""
    write_dataset([(user, item, 1, time) for user, item, time in shop_rows().to_numpy()])
    record = train(model, "shop", protocol="future", epochs=1)
    saved = torch.load(record["checkpoint"])
    train_data, _, test_data = prepare(config := saved["config"])
    trainer = trainer_for(config.model_class)(config, config.model_class(config, train_data.dataset))
    assert len(train_data.dataset.inputs) == 0.9 * len(shop_rows())
    assert trainer.evaluate(test_data, model_file=record["checkpoint"]) == record["test_result"]
