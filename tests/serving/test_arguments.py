"""No argument is silently read as something else."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from recbole_guesr import UserError, load
from recbole_guesr.serving import lister, search, tabulator
from tests.serving.conftest import NETWORK

FRAME = pd.DataFrame({"user": ["bo", "ann", "bo"], "item": ["i1", "i5", "i2"]}, index=[4, 9, 2])


@pytest.fixture
def model(trained):
    return load(trained("GUESR")[0])


def lists(table):
    return table.groupby("query", sort=False)["item_id"].agg(list).to_dict()


def test_a_series_of_histories_is_named_by_its_index(model):
    expected = lists(model.recommend(history={"bo": ["i1", "i2"], "ann": ["i5"]}))
    histories = FRAME.groupby("user")["item"].agg(list)
    assert lists(model.recommend(history=histories)) == expected
    assert lists(model.recommend(history=histories.set_axis([1, 0]))) == {
        "1": expected["ann"],
        "0": expected["bo"],
    }


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        np.array,
        pd.Index,
        pd.Categorical,
        lambda ids: pd.Series(ids, index=[8, 3]),
        lambda ids: pd.Series(ids, index=pd.to_datetime(["2024-01-01", "2024-01-02"])),
        lambda ids: dict.fromkeys(ids).keys(),
        lambda ids: [np.int64(7), ids[1]],
        lambda ids: [torch.tensor(7), np.str_(ids[1])],
    ],
)
def test_ids_mean_the_same_in_any_container(form, model):
    ids = ["7", "i2"]
    for name, rest in {"history": {}, "allow": {"users": "u1"}, "exclude": {"users": "u1", "k": 99}}.items():
        assert model.recommend(**{name: form(ids)}, **rest).equals(model.recommend(**{name: ids}, **rest))
    assert model.similar_items(form(ids)).equals(model.similar_items(ids))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (FRAME, "is a DataFrame"),
        (FRAME["item"].value_counts(), "Series of single values under labels"),
        (FRAME.groupby("user")["item"].last(), "Series of single values under labels"),
        (b"i1", "holds b'i1'"),
        (7.0, "float"),
        (["i1", float("nan")], "NaN is a missing value"),
        (["i1", None], "holds None"),
        (pd.Series([7, None], dtype="Int64"), "holds <NA>"),
        (FRAME["item"] == "i1", "holds True"),
        (Path("banned.txt"), "holds .*Path"),
        (["i1", ["i2"]], "flat list"),
        (FRAME[["item"]].to_numpy(), "flat list|one column"),
        (Counter(["i1", "7"]), "is a Counter|bare number under 'i1', '7'"),
        ({7: ["i1"], "7": ["i2"]}, "is a dict|label '7' more than once"),
        (pd.Series([["i1"], ["i2"]], index=["u1", "u1"]), "under labels|label 'u1' more than once"),
    ],
)
def test_what_is_not_plainly_ids_is_refused_everywhere(value, message, model):
    for call in (
        lambda: model.recommend(value),
        lambda: model.recommend(history=value),
        lambda: model.recommend("u1", allow=value),
        lambda: model.recommend_all(exclude=value),
        lambda: model.similar_items(value),
        lambda: model.graph_neighbours(value),
    ):
        with pytest.raises(UserError, match=message):
            call()


@pytest.mark.parametrize("history", [{"i1", "i2"}, [{"i1", "i2"}], {"ann": frozenset(["i1"])}])
def test_a_history_needs_an_order(history, model):
    with pytest.raises(UserError, match="no order"):
        model.recommend(history=history)


@pytest.mark.parametrize(
    "rules", [{"exclude_seen": "false"}, {"exclude_seen": ["i1"]}, {"k": 2.0}, {"k": True}]
)
def test_a_switch_or_a_count_of_another_type_is_refused_before_any_list(rules, model):
    with pytest.raises(UserError, match=f"{next(iter(rules))}="):
        model.recommend_all(**rules)


@pytest.mark.parametrize("path", [b"model.pth", 3, None, [], {"model.pth": 1}])
def test_a_path_of_another_type_is_refused(path):
    with pytest.raises(UserError, match="should be a file, a folder"):
        load(path)


@pytest.mark.parametrize("form", [dict, pd.Series])
@pytest.mark.parametrize("name", ["GUESR", NETWORK, "UserKNN"])
@pytest.mark.parametrize("screened", [False, True])
def test_each_query_gets_its_own_filters(form, name, screened, trained, monkeypatch):
    model = load(trained(name)[0])
    whole = lists(model.recommend(model.user_ids, k=99))
    monkeypatch.setattr(tabulator, "QUERIES_PER_BLOCK", 20)
    monkeypatch.setattr(search, "SCORES_AT_ONCE", 200)
    monkeypatch.setattr(lister, "FEWEST_SCREENED", 0 if screened else 10**9)
    exclude = {"u1": whole["u1"][:2], "u45": whole["u45"][1:2]}
    expected = {
        user: [item for item in whole[user] if item not in exclude.get(user, ())][:3] for user in whole
    }
    assert lists(pd.concat(model.recommend_all(3, exclude=form(exclude)))) == expected
    allow = {"u45": whole["u45"][:3], "u8": whole["u8"][-2:], "u9": []}
    expected |= {"u45": whole["u45"][:3:2], "u8": whole["u8"][-2:]}
    del expected["u9"]
    assert lists(pd.concat(model.recommend_all(3, exclude=form(exclude), allow=form(allow)))) == expected
    assert lists(model.recommend("u45", 3, exclude=form(exclude), allow=form(allow))) == {
        "u45": expected["u45"]
    }


def test_filters_follow_the_labels_of_histories_and_of_similar_items(model):
    table = model.recommend(history=[["i1"], ["i2"]], allow={1: ["i1", "i2"], 0: ["i8"]})
    assert lists(table) == {"0": ["i8"], "1": ["i1"]}
    assert lists(model.similar_items([7, "i1"], allow={7: ["i3"], "i1": ["i4"]})) == {
        "7": ["i3"],
        "i1": ["i4"],
    }


def test_a_filter_for_no_query_is_never_dropped_in_silence(model):
    with pytest.raises(UserError, match="no query 'u1'"):
        model.recommend(history=["i1"], exclude={"u1": ["i2"]})
    with pytest.warns(UserWarning, match="no query 'U2'"):
        model.recommend(["u1", "u2"], exclude={"u1": ["i2"], "U2": ["i2"]})
