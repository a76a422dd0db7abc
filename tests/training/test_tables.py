"""A table or a DataFrame in place of a data set's name."""

import inspect
from pathlib import Path

import pandas as pd
import pytest
import torch
from recbole.data import utils as data_utils

import recbole_guesr
from recbole_guesr import UserError, convert, load, train
from recbole_guesr.cli import main
from tests.support import loaders_for, rows_of, tokens_by_user, walks, write_dataset

ITEMS = pd.DataFrame(
    {"sku": [f"i{n}" for n in range(31)], "title": [f"Item {n}" for n in range(31)], "genres": "x|y"}
)


@pytest.fixture
def frame(scratch_directory):
    rows = pd.DataFrame(rows_of(walks()), columns=["customer", "sku", "stars", "date"])
    rows.to_csv("orders.csv", index=False)
    ITEMS.to_csv("products.csv", index=False)
    return rows


def test_a_frame_a_file_and_its_converted_data_set_train_the_same_model(frame):
    convert(frame, "shop", items=ITEMS)
    sources = [
        {"dataset": frame, "items": ITEMS},
        {"dataset": "orders.csv", "items": "products.csv"},
        {"dataset": "shop"},
    ]
    records = [train("GUESR", **source, protocol="loo", epochs=1) for source in sources]
    assert [record["dataset"] for record in records] == ["DataFrame", "orders.csv", "shop"]
    first, *others = (load(record["checkpoint"]).recommend(["u1", "u2"]) for record in records)
    assert all(first.equals(other) for other in others)


def test_exact_times_titles_categories_and_items_without_rows_are_kept(frame):
    frame["date"] = 1_700_000_000_000_000_000 - frame.index  # newest first, a nanosecond apart
    dataset = loaders_for("GUESR", frame, items=ITEMS, protocol="loo")[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == {user: items[::-1] for user, items in walks().items()}
    assert sorted(dataset.interactions.times.tolist()) == sorted(frame["date"])
    catalogue = dataset.catalogue
    assert (catalogue.ids[30:], catalogue.titles[30:], catalogue.categories[30:]) == (
        ["i30"],
        ["Item 30"],
        [("x", "y")],
    )


def test_a_csv_becomes_recommendations_in_two_commands(frame, capsys):
    frame.rename(columns={"customer": "who"}).to_csv("orders.csv", index=False, sep=";")
    flags = ["--user_column=1", "--separator=;", "--where=stars > 1", "--protocol=loo", "--epochs=1"]
    assert main(["train", "--dataset=orders.csv", *flags]) == 0
    assert f"{frame[frame['stars'] > 1]['customer'].nunique()} users" in capsys.readouterr().out
    assert main(["recommend", "saved", "--users=u1", "--k=3"]) == 0
    assert [line.split(",")[:2] for line in capsys.readouterr().out.split()[1:]] == [
        ["u1", rank] for rank in "123"
    ]


def test_recboles_functions_read_the_file_again_and_say_that_a_frame_is_gone(frame):
    from_file, from_frame = (
        torch.load(train("Pop", each)["checkpoint"])["config"] for each in ("orders.csv", frame)
    )
    assert len(data_utils.create_dataset(from_file)) == len(frame)
    with pytest.raises(UserError, match="DataFrame, which is gone"):
        data_utils.create_dataset(from_frame)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "absent.csv"}, "Cannot read absent.csv"),
        ({"dataset": "shop", "items": "products.csv"}, "items applies to a table"),
        ({"dataset": "DataFrame"}, "Pass it again"),
        ({"dataset": "orders.csv", "model": "KGAT"}, "needs more files than a table"),
        ({"dataset": "orders.csv", "model": "DIN"}, "needs more files than a table"),
        ({"dataset": "orders.csv", "model": "SASRecF"}, "reads the item column class"),
        ({"dataset": [1, 2]}, "not a list"),
        ({"dataset": "both.csv"}, "both a file and a data set"),
    ],
)
def test_a_wrong_source_names_its_cause(frame, settings, message):
    write_dataset(rows_of(walks()))
    write_dataset(rows_of(walks()), "both.csv")
    Path("both.csv").touch()
    with pytest.raises(UserError, match=message):
        train(**{"model": "Pop"} | settings)


def test_the_package_shows_its_version_and_its_documented_calls(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"recbole-guesr {recbole_guesr.__version__}\n"
    assert {"train", "compare", "tune", "convert", "load", "enhance", "register"} <= set(dir(recbole_guesr))
    for name in ("train", "compare", "tune", "convert", "load", "enhance"):
        call = getattr(recbole_guesr, name)
        assert [each for each in inspect.signature(call).parameters if each not in call.__doc__] == []
