"""The command's sessions, filters, details and reasons, in a pipe, a file and a terminal."""

import io
import json
import sys
import unicodedata
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from recbole_guesr import UserError, load
from recbole_guesr.cli import main
from recbole_guesr.serving.filter_files import read_ids


@pytest.fixture
def recommend(shop, capsys):
    def printed(*flags, status=0):
        assert main(["recommend", shop.path, *flags]) == status
        return capsys.readouterr()

    return printed


@pytest.fixture
def on_a_terminal(recommend, monkeypatch):
    def lines(width, *flags):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))
        return recommend(*flags).out.splitlines()

    return lines


def pairs(table):
    table = pd.read_csv(io.StringIO(table)) if isinstance(table, str) else table
    return list(zip(table["query"].astype(str), table["item_id"], strict=True))


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        (["--users=3", "--history=50,7"], {"users": 3, "history": [50, 7]}),
        (["--users=3,4", "--categories=Bath Time"], {"users": [3, 4], "categories": "Bath Time"}),
    ],
)
def test_flags_give_the_python_calls_lists_in_four_columns(flags, arguments, recommend, shop):
    printed = recommend(*flags)
    assert printed.out.startswith("query,rank,item_id,score\n")
    assert pairs(printed.out) == pairs(load(shop.path).recommend(**arguments))


def test_an_unknown_user_is_named_and_the_command_succeeds(recommend):
    printed = recommend("--users=3,nobody", "--k=2")
    assert [query for query, _ in pairs(printed.out)] == ["3", "3", "nobody", "nobody"]
    assert printed.err == "warning: Unknown user 'nobody' gets what is popular now.\n"


@pytest.mark.parametrize(
    "text",
    [
        "query,item_id\n3,5\n3,6\n4,7\n",
        "\ufeffItem ID;note;User\r\n5;a;3\r\n6;;3\r\n;;\r\n7;b;4\r\n",
        "Stock by customer\n\nCustomerID\tStockCode\n3.0\t5.0\n 3 \t6\n4\t7\n",
    ],
)
def test_each_query_takes_its_own_items_from_a_table(text, recommend):
    Path("own.csv").write_text(text, encoding="utf-8", newline="")
    flags = "--users=3,4,9", "--allow=5,6,7"
    everything = {(user, item) for user in "349" for item in (5, 6, 7)}
    own = {("3", 5), ("3", 6), ("4", 7)}
    assert set(pairs(recommend(*flags, "--exclude_per_query=own.csv").out)) == everything - own
    allowed = pairs(recommend(*flags, "--allow_per_query=own.csv").out)
    assert set(allowed) == own | {("9", 5), ("9", 6), ("9", 7)}


def test_each_query_takes_its_own_categories_from_a_table(recommend, shop):
    Path("own.csv").write_text("query,category\n3,Bath Time\n4,Home & Garden\n")
    expected = load(shop.path).recommend([3, 4], categories={3: ["Bath Time"], 4: ["Home & Garden"]})
    everyone = pairs(recommend("--all", "--categories_per_query=own.csv").out)
    assert [pair for pair in everyone if pair[0] in ("3", "4")] == pairs(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3,5\n4,7\n", "needs a header"),
        ("query,item_id\n3,5\n,7\n", "row 3: '7' has no query"),
        ("query,item_id\nann,5\n", "there is no query 'ann'"),
    ],
)
def test_a_table_that_might_filter_too_little_is_refused(text, message, recommend):
    Path("own.csv").write_text(text)
    printed = recommend("--users=3,4", "--exclude_per_query=own.csv", status=2)
    assert message in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Say whom"),
        (["--users=3,4", "--history=5"], "one session"),
        (["--similar_to=3", "--explain"], "--explain does not apply"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, message, recommend):
    assert message in recommend(*flags, status=2).err


def test_every_format_holds_details_and_reasons(recommend, shop):
    flags = "--users=3", "--allow=1,5", "--details", "--explain"
    table = load(shop.path).recommend(3, allow=[1, 5], details=True, explain=True)
    expected = list(table.itertuples(index=False, name=None))
    for kind in ("jsonl", "parquet"):
        recommend(*flags, f"--output=lists.{kind}")
    assert duckdb.read_parquet("lists.parquet").fetchall() == expected
    rows = map(json.loads, Path("lists.jsonl").read_text().splitlines())
    assert [tuple(row.values()) for row in rows] == expected
    printed = pd.read_csv(io.StringIO(recommend(*flags).out))
    assert printed["because"].equals(table["because"])
    assert set(printed["title"]) == {"'=HYPERLINK(1)", "kind5 no5"}
    assert set(printed["categories"]) == {"Toys", "Toys|Bath Time"}


def test_a_terminal_gets_a_table_with_titles(on_a_terminal, shop):
    first, second = load(shop.path).recommend([3, 4], allow=150)["score"]
    assert [line.split() for line in on_a_terminal(80, "--users=3,4", "--allow=150")] == [
        ["query", "rank", "item_id", "score", "title"],
        ["3", "1", "150", f"{first:.3f}", "kind0", "no150"],
        [],
        ["4", "1", "150", f"{second:.3f}", "kind0", "no150"],
    ]


@pytest.mark.parametrize("width", [40, 80, 200])
def test_a_terminal_is_sent_only_text_that_fits_it(width, on_a_terminal):
    lines = on_a_terminal(width, "--users=\x1b[H", "--history=2", "--allow=2,3,52", "--details", "--explain")
    assert all(line.isprintable() for line in lines)
    assert r"\x9b2J\u202e茶碗" in "".join(lines)
    assert max(sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines) <= width


def test_a_file_is_csv_even_from_a_terminal(on_a_terminal):
    assert on_a_terminal(80, "--users=3", "--output=lists.csv") == []
    assert Path("lists.csv").read_text().startswith("query,rank,item_id,score\n")


def test_a_file_of_users_may_have_their_header_and_its_errors_speak_of_users():
    Path("ids.csv").write_text("CustomerID\n17\n23\n")
    assert read_ids(Path("ids.csv"), {"17", "23"}, "user") == ["17", "23"]
    Path("ids.csv").write_text("17,23\n")
    with pytest.raises(UserError, match=r"has user ids beyond .* one id a line\.$"):
        read_ids(Path("ids.csv"), {"17", "23"}, "user")
