"""Unknown users, sessions, categories, details and the types of ids."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from recbole_guesr import UserError, load, train
from recbole_guesr.cli import main
from recbole_guesr.serving.ids import IdMap
from tests.serving.conftest import NETWORK
from tests.support import rows_of, shop_rows, write_dataset


@pytest.fixture(scope="module")
def model(shop):
    return load(shop.path)


def lists(table):
    return {query: part["item_id"].tolist() for query, part in table.groupby("query", sort=False)}


def test_an_unknown_user_gets_the_new_user_list_and_harms_nobody(model):
    with pytest.warns(UserWarning, match="Unknown user 'nobody', '5000' gets what is popular now") as warned:
        found = lists(model.recommend([3, "nobody", 4, 5000], k=5))
    assert [each.filename for each in warned] == [__file__]
    assert list(found) == [3, "nobody", 4, 5000]
    assert set(found.pop("nobody")) == set(found.pop(5000)) == {10, 11, 12, 13, 14}
    assert found == lists(model.recommend([3, 4], k=5))


@pytest.mark.parametrize("name", [NETWORK, "UserKNN"])
def test_a_model_with_no_ranker_has_a_new_user_list_too(name, trained):
    model, notices = load(trained(name)[0]), []
    found = lists(model.recommend(["nobody", "u1"], warn=notices.append))
    assert found["nobody"] == lists(model.recommend(history=[], warn=notices.append))["history"]
    assert found["u1"] == lists(model.recommend("u1"))["u1"]
    assert [each.kind for each in notices] == ["unknown_users", "empty_histories"]


def test_a_notice_holds_every_id_and_replaces_the_warning(model):
    strangers, notices = [f"s{number}" for number in range(30)], []
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.recommend(
            [3, *strangers, "s0"],
            history={3: ["gone"], 4: [1]},
            categories=["Toys", "Tools"],
            warn=notices.append,
        )
    assert {each.kind: each.ids for each in pickle.loads(pickle.dumps(notices))} == {
        "unknown_users": strangers,
        "unknown_items": ["gone"],
        "unknown_queries": ["4"],
        "unknown_categories": ["Tools"],
    }


def test_threads_get_their_own_lists_and_notices(model):
    def ask(user):
        notices = []
        table = model.recommend([user, f"s{user}"], k=3, explain=not user % 4, warn=notices.append)
        return table.to_dict(), [each.ids for each in notices]

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(ask, range(24)))
    assert replies == [(ask(user)[0], [[f"s{user}"]]) for user in range(24)]


@pytest.mark.parametrize("name", ["GUESR", NETWORK, "UserKNN"])
def test_a_session_goes_on_top_of_a_users_history(name, trained, sequences):
    model = load(trained(name)[0])
    session = lists(model.recommend("u1", k=2))["u1"]
    table = model.recommend("u1", k=999, history=session)
    assert set(table["item_id"]) == set(model.item_ids) - {*sequences["u1"], *session}
    assert not table["score"].equals(model.recommend("u1", k=999, exclude=session)["score"])


def test_a_session_is_scored_like_rows_at_the_end_of_the_data(model, shop):
    more = pd.DataFrame({"user": 3, "item": [50, 7], "time": shop.rows["time"].max()})
    rows = pd.concat([shop.rows.query("user == 3"), more])
    _, queries = model._asking.known([2, 3, 4], {3: [50, 7]}, None, [])
    own = queries[np.array([1])]
    items = [model.item_ids[item - 1] for item in own.items]
    assert (items[-2:], sorted(items)) == ([50, 7], sorted(rows["item"]))
    assert own.times.tolist() == rows["time"].tolist()


def test_each_user_of_a_batch_has_their_own_session(model):
    alone = lists(model.recommend(3, history=[50, 7])) | lists(model.recommend(4))
    alone[5000] = lists(model.recommend(history=[90]))["history"]
    for sessions in ([[50, 7], [], [90]], {5000: [90], 3: [50, 7]}):
        with pytest.warns(UserWarning, match="'5000' gets a list as someone new"):
            assert lists(model.recommend([3, 4, 5000], history=sessions)) == alone
    assert alone[3] != lists(model.recommend(3))[3]


def test_details_are_those_of_the_item_table(model, shop):
    table = model.recommend(3, k=999, details=True, exclude=2)
    assert table.iloc[:, :4].equals(model.recommend(3, k=999, exclude=2))
    given = shop.items.set_index("item").loc[table["item_id"]]
    assert len(given) == 200
    assert table["title"].tolist() == given["title"].tolist()
    assert table["categories"].tolist() == given["categories"].str.split("|").tolist()
    assert list(model.similar_items(3, details=True)) == list(next(model.recommend_all(details=True)))


def test_categories_keep_their_items_in_order(model):
    whole = lists(model.recommend([3, 4], k=999))

    def kept(user, *remainders):
        return [item for item in whole[user] if item % 3 in remainders][:10]

    for spelling in ("Home & Garden", "home_&_garden"):
        assert lists(model.recommend(3, categories=spelling)) == {3: kept(3, 0)}
    assert lists(model.recommend(3, categories=["Home & Garden", "Bath Time"])) == {3: kept(3, 0, 2)}
    assert lists(model.recommend([3, 4], categories={4: ["Toys"]})) == {3: whole[3][:10], 4: kept(4, 1, 2)}
    assert lists(model.recommend(3, categories="Bath Time", allow=[4, 5, 8], exclude=8)) == {3: [5]}
    assert model.recommend(3, categories=[]).empty
    assert set(model.similar_items(3, categories="Bath Time")["item_id"] % 3) == {2}


def test_a_category_that_cannot_be_found_is_an_error(model, trained):
    with pytest.raises(UserError, match=r"Unknown category 'Toy'.*Toys"):
        model.recommend(3, categories="Toy")
    with pytest.raises(UserError, match="has no categories"):
        load(trained("UserKNN")[0]).recommend("u1", categories="Toys")


def test_ids_come_back_in_their_columns_type(model, shop):
    tables = model.recommend("3"), next(model.recommend_all()), model.similar_items(3), model.recommend([])
    for table in (*tables, model.graph_neighbours(3)):
        assert table["query"].dtype == table["item_id"].dtype == "int32"
        assert len(table.merge(shop.items, left_on="item_id", right_on="item")) == len(table)
    assert set(model.user_ids) == set(shop.rows["user"])
    assert model.item_vectors().index.dtype == "int32"


@pytest.mark.parametrize(
    ("user_type", "item_type"), [("float64", "Int64"), ("category", "object"), ("string", "uint8")]
)
def test_a_join_works_for_any_type_of_column(user_type, item_type):
    rows = shop_rows(users=12, items=20, visits=3)
    for name, kind in (("user", user_type), ("item", item_type)):
        rows[name] = rows[name].str[1:].astype(int).astype(kind)
    model = load(train("UserKNN", rows, protocol="loo")["checkpoint"])
    table = model.recommend(rows["user"].drop_duplicates(), k=2)
    table = table.merge(rows[["user"]].drop_duplicates(), left_on="query", right_on="user")
    assert len(table.merge(rows[["item"]].drop_duplicates(), left_on="item_id", right_on="item")) == 24


@pytest.mark.parametrize(
    ("dtype", "texts", "values"),
    [
        ("int8", ["7", "300"], [7, 300]),
        ("int64", ["7", "007", "1.5"], [7, "007", 1.5]),
        ("float32", ["16777217"], [16777217]),
        ("object", ["7"], ["7"]),
        ("int64", ["7", "nan", "inf"], [7, "nan", "inf"]),
        ("uuid", [str(UUID(int=7)), "7" * 32], [UUID(int=7), "7" * 32]),
    ],
)
def test_an_id_that_does_not_fit_the_type_is_never_changed(dtype, texts, values):
    assert IdMap("item", texts, dtype).typed(texts).tolist() == values


def test_uuids_come_back_as_uuids_and_are_written_as_text():
    rows = shop_rows(users=12, items=20, visits=3)
    rows["item"] = [UUID(int=int(item[1:])) for item in rows["item"]]
    path = train("RecentPop", rows, protocol="loo")["checkpoint"]
    items = load(path).recommend("u1")["item_id"]
    assert set(items.isin(rows["item"])) == {True}
    for name, read in (("a.jsonl", partial(pd.read_json, lines=True)), ("a.csv", pd.read_csv)):
        assert main(["recommend", path, "--users=u1", f"--output={name}"]) == 0
        assert read(name)["item_id"].tolist() == list(map(str, items))


def test_a_float_names_an_id_that_an_atomic_file_spells_as_pandas_does():
    write_dataset(rows_of({"17.0": ["1.0", "2.0", "3.0"], "18.0": ["2.0", "4.0", "1.0"]}))
    model = load(train("RecentPop", "shop", protocol="loo")["checkpoint"])
    table = model.recommend(np.array([17.0]), allow=[4.0])
    assert table[["query", "item_id"]].to_numpy().tolist() == [["17.0", "4.0"]]


def test_an_updated_model_keeps_types_and_spellings_and_explains_a_new_item(model):
    rows = pd.DataFrame({"user": [7000], "item": [900], "time": [1_730_100_000]})
    items = pd.DataFrame({"item": [900], "title": ["Teapot"], "categories": ["Tea Time"]})
    table = model.update(rows, items).recommend(7000, categories="tea time", details=True, explain=True)
    assert table["query"].dtype == table["item_id"].dtype == "int32"
    assert table.loc[0, ["item_id", "title", "categories"]].tolist() == [900, "Teapot", ["Tea Time"]]
    assert table["because"].str.len().all()
