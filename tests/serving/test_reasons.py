import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from recbole_guesr import load, train
from recbole_guesr.evidence.counts import KINDS
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.serving import reasons
from tests.serving.conftest import NETWORK

NAMING = re.compile(
    r"(?:often follows|often goes with|is like|is in .*, like|.* had both it and|fits a history with) (.*)"
)
HISTORIES = [[20, 21, 90], [150, 33, 34, 35, 77], [60, 111, 60, 8]]
MIXED = {"network": 0.3, "after latest": 0.5, "had": 0.5, "demand lately": 0.7, "title latest": 1.0}


def weighing(shop, weights):
    """The shop's model with a ranker that reads only these inputs. With None it keeps the fitted one."""
    model = load(shop.path)
    if weights:
        model._file.reranker.ranker = Ranker.plain(weights)
    return model


def score(model, history, item):
    return model.recommend(history=history, allow=[item], exclude_seen=False)["score"].item()


def named_causes(model, history, by_name):
    """Each listed item with the item of the history that its reason names."""
    for row in model.recommend(history=history, explain=True, exclude_seen=False).itertuples():
        if row.because == reasons.HAD:
            yield row.item_id, row.item_id
        elif found := NAMING.fullmatch(row.because):
            yield row.item_id, by_name[found[1]]


def assert_causes_matter(model, histories, by_name, fewest):
    checked = 0
    for history in histories:
        for item, cause in named_causes(model, history, by_name):
            assert cause in history
            assert score(model, [each for each in history if each != cause], item) < score(
                model, history, item
            )
            checked += 1
    assert checked >= fewest


@pytest.mark.parametrize("weights", [None, MIXED])
def test_removing_the_named_item_lowers_the_score(weights, shop):
    by_title = dict(zip(shop.items["title"], shop.items["item"], strict=True))
    assert_causes_matter(weighing(shop, weights), HISTORIES, by_title, fewest=10)


@pytest.mark.parametrize("name", [NETWORK, "UserKNN"])
def test_a_model_with_no_ranker_names_only_items_that_matter(name, trained, sequences):
    model = load(trained(name)[0])
    histories = [sequences[f"u{user}"][:4] for user in range(4)]
    assert_causes_matter(model, histories, {f"item {item}": item for item in model.item_ids}, fewest=10)
    assert not model.recommend(history=histories, explain=True)["because"].str.contains("like").any()


def test_removing_an_items_demand_lowers_a_score_that_rests_on_it(shop):
    table = weighing(shop, MIXED).recommend(history=HISTORIES[0], allow=range(10, 15), explain=True)
    popular = table[table["because"] == "is popular now"]
    assert len(popular) >= 3
    for row in popular.itertuples():
        model = weighing(shop, MIXED)
        reranker = model._file.reranker
        demand, item = reranker.counts.demand, reranker.renumbered(model.item_ids.index(row.item_id) + 1)
        values = demand.values.copy()
        values[demand.offsets[item] : demand.offsets[item + 1]] = 1e-9
        reranker.counts = replace(reranker.counts, demand=demand._replace(values=values))
        assert score(model, HISTORIES[0], row.item_id) < row.score - 0.1


@pytest.mark.parametrize(
    ("name", "item", "because"),
    [
        ("had", 20, "had it before"),
        ("after latest", 21, "often follows kind20 no20"),
        ("title latest", 70, "is like kind20 no20"),
        ("demand lately", 12, "is popular now"),
    ],
)
def test_the_reason_is_the_input_that_the_ranker_weighs(name, item, because, shop):
    table = weighing(shop, {name: 1.0}).recommend(history=[20, 135], explain=True)
    assert table.set_index("item_id")["because"][item] == because


@pytest.mark.parametrize(
    ("kind", "words"), [("own", "had it before"), ("graph", "often|had both"), ("trend", "popular")]
)
def test_no_reason_comes_from_evidence_that_the_ranker_ignores(kind, words, shop):
    weights = {name: weight for name, weight in MIXED.items() if name not in (*KINDS[kind], "network")}
    said = [
        weighing(shop, each).recommend(history=HISTORIES, k=30, explain=True)["because"].str.contains(words)
        for each in (MIXED, weights)
    ]
    assert said[0].any()
    assert not said[1].any()


def test_a_shared_category_is_named(shop):
    table = weighing(shop, {"categories latest": 1.0}).recommend(history=[20], explain=True, exclude=20)
    assert "is in Bath Time, like kind20 no20" in set(table["because"])


def test_what_is_said_of_two_items_is_true_of_the_rows(shop):
    buyers = shop.rows.groupby("item")["user"].agg(set)
    by_title, checked = dict(zip(shop.items["title"], shop.items["item"], strict=True)), 0
    for row in weighing(shop, MIXED).recommend(range(10), k=20, explain=True).itertuples():
        if row.because == reasons.HAD:
            assert row.query in buyers[row.item_id]
        elif row.because.startswith("often") and (other := by_title.get(NAMING.fullmatch(row.because)[1])):
            assert row.query in buyers[other]
            assert len(buyers[other] & buyers[row.item_id] - {row.query}) >= 3
            checked += 1
    assert checked >= 10


def test_someone_new_is_told_of_popularity_alone(shop):
    table = load(shop.path).recommend("nobody", k=50, explain=True, warn=lambda _: None)
    assert set(table["because"][:5]) == {"is popular now"}
    assert set(table["because"][20:]) == {reasons.BY_POPULARITY}


def test_reasons_change_no_list_and_do_not_depend_on_the_batch(shop, monkeypatch):
    model, rules = load(shop.path), {"k": 170, "allow": {4: [], 5: [7, 200]}}
    table = model.recommend([3, 4, 5, 6], explain=True, **rules)
    assert table.drop(columns="because").equals(model.recommend([3, 4, 5, 6], **rules))
    assert np.all(table["because"].str.len() > 0)
    monkeypatch.setattr(reasons, "SCORES_AT_ONCE", 1)
    assert load(shop.path).recommend([3, 4, 5, 6], explain=True, **rules).equals(table)


@pytest.mark.parametrize("name", ["Pop", "RecentPop"])
def test_a_model_that_counts_popularity_claims_nothing_of_a_history(name, shop):
    model = load(train(name, shop.rows, protocol="loo")["checkpoint"])
    said = set(model.recommend([3, 4], k=40, explain=True)["because"])
    assert said == {"is popular now", reasons.BY_POPULARITY}


def test_a_model_that_reads_only_the_users_id_names_no_item(shop):
    model = load(train("BPR", shop.rows, protocol="loo", epochs=1)["checkpoint"])
    assert set(model.recommend(range(20), explain=True)["because"]) <= {reasons.WHOLE, reasons.FILLER}


@pytest.mark.parametrize("name", ["GUESR", "GACF"])
def test_a_file_with_no_times_or_titles_claims_neither(name):
    model = load(Path(__file__).with_name("format-1") / f"{name}.pth")
    table = model.recommend(["u0", "nobody"], k=3, explain=True, details=True, warn=lambda _: None)
    assert table["because"][3:].tolist() == ["is popular"] * 3
    assert set(table["title"]) == {""}
