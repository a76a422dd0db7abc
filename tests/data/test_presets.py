"""Filters, header forms and item attributes, in the formats that RecBole hosts."""

import logging
from collections import Counter

import numpy as np
import pytest

from recbole_guesr import UserError, train
from recbole_guesr.data.attributes import split_values
from recbole_guesr.data.presets import against_paper, preset_of, preset_rows
from tests.support import HEADER, loaders_for, rows_of, tokens_by_user, walks, write_dataset, write_table

VOTES = "useful:float\tfunny:float\tcool:float"
NEW_YELP = f"{HEADER}\t{VOTES}\treview_id:token"
OLD_YELP = f"review_id:token\tuser_id:token\tbusiness_id:token\tstars:float\t{VOTES}\tdate:float"


def reviews():
    random = np.random.default_rng(0)
    users, items = (random.triangular(0, 0, size, 2500).astype(int) for size in (90, 70))
    return [
        (f"u{u}", f"i{i}", random.integers(1, 6), time)
        for time, (u, i) in enumerate(zip(users, items, strict=True))
    ]


def core(rows, least_rating, least_rows):
    rows = [row for row in rows if row[2] >= least_rating]
    while True:
        counts = Counter(token for row in rows for token in row[:2])
        kept = [row for row in rows if min(counts[row[0]], counts[row[1]]) >= least_rows]
        if kept == rows:
            return {user: [row[1] for row in rows if row[0] == user] for user, *_ in rows}
        rows = kept


@pytest.mark.parametrize(
    ("name", "header", "least_rating", "least_rows"),
    [
        ("yelp", NEW_YELP, 3, 15),
        ("yelp", OLD_YELP, 3, 15),
        ("amazon-books", HEADER, 3, 15),
        ("amazon-sports-outdoors", HEADER, 0, 5),
        ("ml-1m", HEADER, 3, 0),
        ("no-preset", HEADER, 0, 0),
    ],
)
def test_a_preset_applies_the_papers_filters_and_logs_the_counts(
    name, header, least_rating, least_rows, caplog
):
    layouts = {
        HEADER: lambda *row: row,
        NEW_YELP: lambda *row: (*row, 0, 0, 0, "r"),
        OLD_YELP: lambda user, item, stars, date: ("r", user, item, stars, 0, 0, 0, date),
    }
    write_dataset([layouts[header](*row) for row in reviews()], name, header)
    with caplog.at_level(logging.INFO):
        dataset = loaders_for("Pop", name)[0].dataset
    expected = core(reviews(), least_rating, least_rows)
    assert tokens_by_user(dataset, dataset.rows) == expected
    after = f"after filtering: {sum(map(len, expected.values())):,} rows, {len(expected)} users"
    for line in ("before filtering: 2,500 rows", after, "not the GUESR paper's counts"):
        assert (line in caplog.text) == (name != "no-preset")


@pytest.mark.parametrize(("name", "least"), [("yelp2020", (3, 15)), ("Amazon_Sports_and_Outdoors", (0, 5))])
def test_a_preset_filters_plain_arrays_alike(name, least):
    rows = reviews()
    users, items, ratings = np.array([(int(u[1:]), int(i[1:]), rating) for u, i, rating, _ in rows]).T
    kept = [rows[index] for index in preset_rows(name, users, items, ratings)]
    assert core(kept, 0, 0) == core(rows, *least)


def test_the_mirrors_names_have_presets():
    names = ["Amazon_Books", "yelp-2022", "ml-1m", "yelp-s3"]
    assert list(map(preset_of, names)) == ["amazon-books", "yelp", "ml-1m", None]


def test_counts_are_held_against_the_papers_without_its_padding_id():
    assert against_paper("yelp2020", 45_477, 30_708, 1_777_765) == "These are the GUESR paper's counts."
    assert "2020 edition" in against_paper("yelp", 45_478, 30_709, 1_777_765)
    assert against_paper("ml-100k", 943, 1682, 100_000) is None


def test_protocol_recbole_drops_the_presets_filters():
    write_dataset(reviews(), "yelp")
    assert sum(len(loader.dataset) for loader in loaders_for("BPR", "yelp", protocol="recbole")) == 2500


def test_filters_that_leave_nothing_are_named():
    write_dataset(rows_of(walks()), "yelp")
    with pytest.raises(UserError, match=r"leave no rows.*user_inter_num_interval=\[15,inf\)"):
        train("Pop", "yelp")


def test_a_filter_on_a_missing_column_is_named():
    write_dataset([("u", "i", 1)], "ml-1m", "user_id:token\titem_id:token\ttimestamp:float")
    with pytest.raises(UserError, match="--val_interval=None"):
        train("Pop", "ml-1m")


@pytest.mark.parametrize(
    ("cell", "separator", "values"),
    [
        ("Animation Children's  Comedy", " ", ["Animation", "Children's", "Comedy"]),
        ("Men's Clothing, Women's Clothing", ",", ["Men's Clothing", "Women's Clothing"]),
        (
            "'Sports & Outdoors', \"Kids' Bikes\", 'Toys, Games'",
            ",",
            ["Sports & Outdoors", "Kids' Bikes", "Toys, Games"],
        ),
        ("", ",", []),
    ],
)
def test_phrases_stay_whole(cell, separator, values):
    assert split_values(cell, separator) == values


@pytest.mark.parametrize("id_column", ["item_id", "business_id"])
def test_yelp_categories_are_phrases_and_leave_the_catalogue_alone(id_column):
    write_dataset([("u", item, 5, time) for time, item in enumerate("abcd")], "yelp")
    businesses = [
        ("c", '"Joe', "Pets"),
        ("a", "Post", "Shipping Centers, Pets"),
        ("b", "Bar", ""),
        ("z", "Inn", "Hotels"),
    ]
    write_table(
        "dataset/yelp/yelp.item", f"{id_column}:token\tname:token_seq\tcategories:token_seq", businesses
    )
    relaxed = {"user_inter_num_interval": None, "item_inter_num_interval": None}
    attributes = loaders_for("SASRec", "yelp", **relaxed)[0].dataset.item_attributes()
    assert attributes.toarray().tolist() == [[0, 0], [1, 1], [0, 0], [1, 0], [0, 0]]


def test_attributes_are_optional_unless_named():
    write_dataset(rows_of(walks()))
    assert loaders_for("Pop")[0].dataset.item_attributes() is None
    with pytest.raises(UserError, match=r"shop\.item"):
        loaders_for("Pop", attribute_field="genre")[0].dataset.item_attributes()
    write_dataset(rows_of(walks()), categories={"i1": "x"})
    with pytest.raises(UserError, match="Did you mean 'categories'"):
        loaders_for("Pop", attribute_field="categorys")[0].dataset.item_attributes()


def test_the_bundled_ml_100k_has_its_genres():
    assert loaders_for("Pop", "ml-100k")[0].dataset.item_attributes().shape == (1683, 19)
