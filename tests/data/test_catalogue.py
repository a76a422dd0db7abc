"""Titles and categories, the rows that filters drop, and a table in place of files."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_guesr import UserError
from recbole_guesr.data.attributes import attribute_matrix
from recbole_guesr.data.interactions import Catalogue, Data, Interactions
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.reading import data_digest, has_ratings
from tests.support import config_for, write_dataset, write_table

NANOSECONDS = 1_700_000_000_000_000_001
ROWS = [
    (user, item, rating, NANOSECONDS + place)
    for place, (user, item, rating) in enumerate(
        zip("vvvvuuuuuw", "cbadabbdxa", [5, 5, 5, 5, 1, 5, 5, 2, 1, 1], strict=True)
    )
]
ITEMS = [("z", "Zither", "music"), ("x", "Bad", "toys"), ("c", "Cup", "home gift"), ("a", "Axe", "")]
ITEM_HEADER = "item_id:token\ttitle:token_seq\tcategories:token_seq"
LIKED = {"val_interval": {"rating": "[3,inf)"}}


def from_files(header=ITEM_HEADER, items=ITEMS, converted=False, **settings):
    write_dataset(ROWS)
    write_table("dataset/shop/shop.item", header, items)
    if converted:
        Path("dataset/shop/shop.source.json").write_text("{}")
    return RowDataset(config_for("Pop", **LIKED | settings))


def table():
    users, items, ratings, times = zip(*ROWS, strict=True)
    described = {item: (title, tuple(cell.split())) for item, title, cell in ITEMS}
    ids = list("xdcbaz")
    numbers = [[known.index(each) + 1 for each in column] for known, column in (("wvu", users), (ids, items))]
    titles, categories = zip(*(described.get(item, ("", ())) for item in ids), strict=True)
    rows = Interactions(list("wvu"), *map(np.array, (*numbers, times, ratings)))
    return Data(rows, Catalogue(ids, list(titles), list(categories)))


def config_of(data, **settings):
    config = config_for("Pop", **LIKED | settings)
    vars(config)["table"] = data
    return config


def listed(catalogue):
    return list(zip(catalogue.ids, catalogue.titles, catalogue.categories, strict=True))


WITH_ROWS = [("a", "Axe", ()), ("b", "", ()), ("c", "Cup", ("home", "gift")), ("d", "", ())]


def test_a_plain_item_file_describes_items_and_adds_none():
    assert listed(from_files().read_catalogue()) == WITH_ROWS


def test_a_converted_data_set_lists_items_without_rows_last_but_none_that_a_filter_dropped():
    catalogue = from_files(converted=True).read_catalogue()
    assert listed(catalogue) == [*WITH_ROWS, ("z", "Zither", ("music",))]
    assert attribute_matrix(catalogue, 5).toarray().tolist() == [[0, 0], [0, 0], [0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("title:token_seq", ["An Axe"], ("An Axe", ())),
        ("title:token", ["x" * 2000], ("x" * 2000, ())),
        ("maker:token", ["Acme Ltd"], ("", ("Acme Ltd",))),
        ("movie_title:token_seq\tyear:token", ["Up", 2009], ("Up", ())),
    ],
    ids=["title", "long title", "lone column", "title and another"],
)
def test_a_title_is_never_taken_for_the_attribute(header, cells, expected):
    catalogue = from_files(f"item_id:token\t{header}", [("a", *cells)]).read_catalogue()
    assert listed(catalogue)[0] == ("a", *expected)


@pytest.mark.parametrize("columns", [[0, 1, 2, 3], [0, 2, 3, 1], [0, 3, 1, 2]])
@pytest.mark.parametrize("title", ["one\ttwo", "one\ntwo", 'a "b"\r\n\nc\td', '"quoted"', '"open\t'])
def test_a_file_that_pandas_quoted_keeps_its_columns(title, columns):
    names = ["item_id:token", "title:token", "categories:token_seq", "brand:token"]
    rows = [("a", title, "'Toys, Games', \"Kids' Bikes\"", "A\tB"), ("b", '12" pan', "'Home'", "")]
    dataset = from_files(attribute_separator=",")
    frame = pd.DataFrame(rows, columns=names).iloc[:, columns]
    frame.to_csv("dataset/shop/shop.item", sep="\t", index=False)
    catalogue = dataset.read_catalogue()
    assert [each.split() for each in catalogue.titles[:2]] == [title.split(), ['12"', "pan"]]
    assert catalogue.categories[:2] == [("Toys, Games", "Kids' Bikes"), ("Home",)]


@pytest.mark.parametrize("later", ["Bar", 'Pan 12"', '"Joe" Bar', '"Bar"'])
def test_a_quote_that_never_closes_swallows_no_row(later):
    catalogue = from_files(items=[("a", '"Joe', "pets"), ("b", later, "food")]).read_catalogue()
    assert catalogue.titles[0] == '"Joe'
    assert catalogue.categories[:2] == [("pets",), ("food",)]


def test_a_quote_that_can_be_read_both_ways_is_refused_with_its_line():
    items = [("c", '"two\nlines"', "home"), ("a", '"Joe', "pets"), ("unknown", 'Pan 12"', "food")]
    with pytest.raises(UserError, match="line 4: a quote opens"):
        from_files(items=items).read_catalogue()


def test_dropped_rows_are_remembered_for_the_users_and_items_that_remain():
    items, offsets = from_files().filtered_out
    assert (items.tolist(), offsets.tolist()) == ([1, 4], [0, 0, 2, 2])  # u had a and d
    items, offsets = from_files(val_interval=None).filtered_out
    assert (items.tolist(), offsets.tolist()) == ([], [0] * 5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"user_inter_num_interval": "[3,inf)"},
        {"load_col": {"inter": [], "item": ["item_id", "categories"]}},
    ],
)
def test_a_table_is_read_as_its_converted_files_are(settings):
    def contents(dataset):
        columns = {name: column.tolist() for name, column in dataset.inter_feat.items()}
        dropped = [each.tolist() for each in dataset.filtered_out]
        return columns, listed(dataset.read_catalogue()), dropped, dataset.field2source

    items = [(item, title, " ".join(values)) for item, title, values in listed(table().catalogue)]
    expected = contents(from_files(items=items, converted=True, **settings))
    config = config_of(table(), **settings)
    for path in Path("dataset/shop").iterdir():
        path.unlink()
    assert contents(RowDataset(config)) == expected
    assert expected[0]["timestamp"][:2] == [NANOSECONDS, NANOSECONDS + 1]


def test_a_tables_digest_and_ratings_follow_its_contents():
    write_dataset(ROWS)
    data = table()
    rows, catalogue = data.interactions, data.catalogue
    others = [
        replace(data, interactions=replace(rows, ratings=None)),
        replace(data, interactions=replace(rows, times=rows.times + 1)),
        replace(data, interactions=replace(rows, user_ids=list("uvw"))),
        replace(data, catalogue=replace(catalogue, titles=catalogue.ids)),
    ]
    configs = [config_of(each) for each in (data, table(), *others)]
    assert len(set(map(data_digest, configs))) == 1 + len(others)
    assert [has_ratings(config) for config in configs[1:3]] == [True, False]


def test_the_digest_covers_the_files_that_a_run_reads_and_no_stray_copy():
    config = from_files(converted=True).config
    files = sorted(Path("dataset/shop").iterdir())
    text = b"".join(f"{path.name} {path.stat().st_size}\n".encode() + path.read_bytes() for path in files)
    for stray in ("shop.inter.bak", "shop.inter~", "shop.old.inter", "shop.zip"):
        Path("dataset/shop", stray).write_text("stray")
    assert data_digest(config) == hashlib.sha256(text).hexdigest()
