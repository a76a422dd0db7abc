"""The evidence ranker as a part of a model."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.utils.case_study import full_sort_topk

from recbole_guesr import GUESR, UserError, load, register, train
from recbole_guesr.evidence import fitting
from recbole_guesr.evidence.counts import INPUTS, KINDS
from recbole_guesr.host.collector import Collector
from recbole_guesr.models import finishing
from recbole_guesr.models.guesr.settings import GUESRSettings, schedule
from recbole_guesr.settings.base import Statistics
from recbole_guesr.training.run import run
from tests.support import config_for, shop_rows, write_dataset

SMALL = {"epochs": 2, "hidden_size": 16, "inner_size": 16, "show_progress": False}


@pytest.fixture
def shop(scratch_directory):
    rows = shop_rows(repeats=0.4)
    write_dataset([(user, item, 1, time) for user, item, time in rows.to_numpy()])
    return rows


@pytest.mark.parametrize("model", ["GUESR", "BPR", "NeuMF", "SASRec", "Pop", "UserKNN"])
def test_evidence_lifts_any_ranking_model_to_the_repeat_rule(model, shop):
    variants = ("no-evidence", None) if model == "GUESR" else (None, "evidence")
    settings = {"protocol": "future", "epochs": 1, "MAX_ITEM_LIST_LENGTH": 4}
    alone, lifted = (train(model, shop, variant=variant, **settings) for variant in variants)
    assert lifted["test_result"]["ndcg@10"] > 1.2 * alone["test_result"]["ndcg@10"]
    assert lifted["test_result"]["ndcg@10"] > 0.9 * lifted["baselines"]["OwnItems"]["ndcg@10"]


@pytest.mark.parametrize("protocol", ["future", "loo"])
def test_lists_full_scores_and_single_scores_give_one_order(protocol, shop):
    done = run(config_for("GUESR", protocol=protocol, **SMALL))
    model, loader = done.trainer.model, done.loaders[2]
    rows = loader.rows(np.arange(20))
    scores, lists = model.full_sort_predict(rows), model.best_items(rows, 10)
    assert torch.equal(scores.topk(10).indices, lists.items)
    assert torch.equal(full_sort_topk(loader.users[:20], model, loader, 10).indices, lists.items)
    rows["item_id"] = lists.items[:, 3]
    assert torch.equal(model.predict(rows), lists.scores[:, 3])


def test_remembered_candidates_and_unranked_misses_change_no_metric(scratch_directory, monkeypatch):
    """Most items are no candidates here, and the fit meets only some of the validation queries."""
    rows = shop_rows(users=100, items=600)
    write_dataset([(user, item, 1, time) for user, item, time in rows.to_numpy()])
    monkeypatch.setattr(fitting, "MOST_QUERIES", 70)
    done = run(config_for("GUESR", topk=[150], valid_metric="NDCG@150", **SMALL | {"epochs": 1}))
    monkeypatch.setattr(Collector, "takes_hits", False)
    results = [done.trainer.evaluate(loader, load_best_model=False) for loader in done.loaders[1:]]
    assert results == [done.record["best_valid_result"], done.record["test_result"]]
    assert 0 < results[0]["recall@150"] < 0.9


def test_many_queries_choose_the_epoch_by_a_sample_and_are_all_reported(shop, monkeypatch):
    whole = train("GUESR", "shop", **SMALL | {"epochs": 1})
    monkeypatch.setattr(finishing, "MOST_CHOOSING_QUERIES", 25)
    sampled = train("GUESR", "shop", **SMALL | {"epochs": 1})
    assert sampled["valid_curve"] != whole["valid_curve"]
    assert sampled["best_valid_result"] == whole["best_valid_result"]


@pytest.mark.parametrize(
    ("given", "users", "expected"),
    [
        ({}, 10, (32, 1)),
        ({}, 10**6, (32, 4)),
        ({"protocol": "future"}, 10**6, (20, 4)),
        ({"variant": "no-evidence"}, 10**6, (100, 2)),
        ({"protocol": "recbole"}, 0, (100, 1)),
        ({"epochs": 30}, 10**6, (30, 2)),
        ({"epochs": 8}, 10**6, (8, 1)),
    ],
)
def test_evidence_shortens_the_run_and_the_last_epoch_is_validated(given, users, expected, shop):
    statistics = Statistics(users, 1_000, 10_000, 10, users, bool)
    assert tuple(schedule(statistics, config_for("GUESR", **given)).values()) == expected


@pytest.mark.parametrize(
    ("given", "rows", "expected"),
    [
        ({}, 10**6, (0.003, 100, 1)),
        ({"muon": True}, 10**6, (0.006, 12, 4)),
        ({"muon": True}, 10**5, (0.006, 32, 1)),
    ],
)
def test_large_dense_data_trains_until_it_stops_gaining_or_briefly_with_muon(given, rows, expected, shop):
    derived = GUESRSettings.derived(
        Statistics(6_000, 4_000, rows, 160, 6_000, bool), config_for("GUESR", **given)
    )
    assert tuple(derived[key] for key in ("learning_rate", "epochs", "eval_step")) == expected


def test_epochs_are_chosen_on_the_network_and_the_validation_figure_is_cross_fitted(shop):
    done, alone = run(config_for("GUESR", **SMALL)), train("GUESR", "shop", variant="no-evidence", **SMALL)
    assert done.record["valid_curve"] == alone["valid_curve"]
    model, loader = done.trainer.model, done.loaders[1]
    rows, ranker = loader.rows(np.flatnonzero(loader.users % 2 == 0)), model.reranker.ranker
    before = model.full_sort_predict(rows)
    ranker.weights[1] *= -1  # the fold that was fitted on these users
    assert torch.equal(model.full_sort_predict(rows), before)
    ranker.weights[1] *= -1
    assert done.trainer.evaluate(loader, load_best_model=False) == done.record["best_valid_result"]


@pytest.mark.parametrize(("protocol", "held_out"), [("loo", 300), ("future", 240)])
def test_a_refit_counts_every_row_and_under_future_fits_the_ranker_on_the_latest_period(
    protocol, held_out, shop
):
    paths = [
        train("GUESR", "shop", protocol=protocol, refit=each, **SMALL)["checkpoint"] for each in (False, True)
    ]
    tested, refitted = (torch.load(path)["other_parameter"]["evidence"] for path in paths)
    assert torch.equal(tested["ranker"]["weights"], refitted["ranker"]["weights"]) == (protocol == "loo")
    assert [each["counts"]["rows"].sum() for each in (tested, refitted)] == [len(shop) - held_out, len(shop)]


@pytest.mark.parametrize("protocol", ["future", "loo"])
def test_a_resumed_run_ends_as_an_unbroken_one(protocol, shop):
    settings = SMALL | {"protocol": protocol, "epochs": 3}
    train("GUESR", "shop", **settings | {"epochs": 2}, checkpoint_dir="broken")
    resumed, unbroken = train(resume="broken", epochs=3), train("GUESR", "shop", **settings)
    for key in ("best_valid_result", "test_result", "best_epoch"):
        assert resumed[key] == unbroken[key]


def test_recboles_own_functions_fit_the_ranker_and_open_it_again(shop, monkeypatch):
    register()
    from recbole.quick_start import load_data_and_model, run_recbole
    from recbole.utils import get_trainer

    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0.0)
    record = train("GUESR", "shop", protocol="future", **SMALL)
    result = run_recbole(model="GUESR", dataset="shop", config_dict=SMALL | {"protocol": "future"})
    assert [result[key] == record[key] for key in ("best_valid_result", "test_result")] == [True, True]
    config, model, *_, test_data = load_data_and_model(record["checkpoint"])
    trainer = get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    assert trainer.evaluate(test_data, load_best_model=False) == record["test_result"]


def test_ignored_evidence_gets_no_weight_and_a_network_without_capsules_is_served(shop):
    finished = run(config_for("GUESR", ignored_evidence="[own,trend]", n_interests=0, **SMALL))
    weights = finished.trainer.model.reranker.ranker.weights
    used = {kind for kind, names in KINDS.items() if weights[:, :, list(map(INPUTS.index, names))].any()}
    assert used == {"network", "graph"}
    assert len(load(finished.record["checkpoint"]).recommend(users=["u1"], k=3)) == 3


def test_ids_only_reads_no_title_category_or_clock(shop):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(120)], "title": "Mug", "genres": ["a", "b"] * 60})
    positions = shop.assign(time=shop.groupby("user").cumcount())
    settings = SMALL | {"variant": "ids-only", "protocol": "loo", "exclude_seen": False}
    full, bare = train("GUESR", shop, items=items, **settings), train("GUESR", positions, **settings)
    assert full["test_result"] == bare["test_result"]


@pytest.mark.parametrize("protocol", ["loo", "time", "random", "future"])
def test_random_data_scores_at_chance(protocol):
    random = np.random.default_rng(0)
    columns = {"user": np.arange(600).repeat(10), "item": random.integers(100, size=6000)}
    rows = pd.DataFrame(columns | {"time": random.integers(1_700_000_000, 1_730_000_000, 6000)})
    record = train("GUESR", rows, protocol=protocol, exclude_seen=False, **SMALL)
    for result in ("best_valid_result", "test_result"):
        assert record[result]["recall@10"] == pytest.approx(0.1, abs=0.045)


@pytest.mark.parametrize(("variant", "covered"), [("evidence", 1), (None, 0.5)])
def test_coverage_is_a_share_of_the_catalogue_with_its_new_items(variant, covered):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(40)], "title": "Mug"})
    settings = {"metrics": ["NDCG", "ItemCoverage"], "topk": [10, 40], "variant": variant}
    record = train("Pop", shop_rows(users=30, items=20, visits=3), items=items, **settings)
    assert record["test_result"]["itemcoverage@40"] == covered


def test_scores_of_ones_own_and_recboles_protocol_get_no_evidence(shop):
    own = type("Own", (GUESR,), {"full_sort_predict": lambda self, rows: GUESR.full_sort_predict(self, rows)})
    runs = [train(own, "shop", **SMALL), train("GUESR", "shop", protocol="recbole", **SMALL)]
    assert [record["settings"]["evidence"] for record in runs] == [False, False]
    with pytest.raises(UserError, match="Evidence needs a ranking protocol"):
        train("BPR", "shop", variant="evidence", protocol="recbole")


@pytest.mark.parametrize(("model", "variant"), [("GUESR", None), ("Pop", "evidence"), ("Pop", None)])
def test_nothing_tells_which_of_many_equal_new_items_will_sell(model, variant):
    """Each period's visits are to 3 of 500 new items, which have the same category and sort last."""
    rows = [
        (
            f"u{user}",
            f"z{day // 2}{(user + day) % 3}" if day >= 16 else f"i{(user * day) % 20}",
            1.6e9 + day * 86_400,
        )
        for day in range(20)
        for user in range(40)
    ]
    ids = sorted({item for _, item, _ in rows} | {f"n{item}" for item in range(494)})
    items = pd.DataFrame({"item": ids, "category": ["old" if item[0] == "i" else "new" for item in ids]})
    table = pd.DataFrame(rows, columns=["user", "item", "time"])
    record = train(model, table, items=items, variant=variant, protocol="future", epochs=1, topk=[10, 40])
    assert record["test_result"]["recall@40"] == 0
