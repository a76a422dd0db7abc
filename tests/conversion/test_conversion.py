import bz2
import csv
import errno
import gzip
import json
import lzma
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from backports import zstd
from hypothesis import example, given
from hypothesis import strategies as st

from recbole_guesr import UserError
from recbole_guesr.cli import main
from recbole_guesr.conversion.convert import convert
from recbole_guesr.conversion.reading import read_table
from recbole_guesr.conversion.sql import connect
from recbole_guesr.data.atomic import AtomicFile
from recbole_guesr.data.attributes import read_catalogue

# 1709283600 is 2024-03-01 09:00 UTC.
ROWS = [("kim", "042", 4.5, 1709283600), ("NA", "42", 3.0, 1710061200), ("kim", "null", 1.0, 1710925200)]
BODY = "kim,042,4.5,1709283600\nNA,42,3,1710061200\nkim,null,1,1710925200\n"
PLAIN = "user,item,rating,timestamp\n" + BODY


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read_back(ending="inter"):
    file = AtomicFile(Path(f"dataset/shop/shop.{ending}"), "\t", None, {})
    return list(file.read(list(file.columns)).itertuples(index=False, name=None))


def converted(content, name="in.csv", **options):
    convert(write(name, content), "shop", overwrite=True, **options)
    return read_back()


def categories(content, name="items.csv", **options):
    converted(PLAIN, items=write(name, content), **options)
    return {row[0]: row[-1].split(" ") for row in read_back("item") if isinstance(row[-1], str)}


def with_times(*times):
    return "user,item,time\n" + "".join(f'kim,tea,"{time}"\n' for time in times)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        BODY,
        BODY.replace(",", "::"),
        PLAIN.replace(",", "\t"),
        "\ufeff" + PLAIN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r", 2),
        PLAIN.replace(",", " , ").replace("\n", ",\n"),
        PLAIN.replace("\nNA", "\n\n  \n,,,\nNA").rstrip(),
        PLAIN.replace(",", "  "),
        PLAIN.replace("NA,", "user,item,rating,timestamp\nNA,"),
        "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
        "CustomerID,StockCode,Book-Rating,InvoiceDate\n" + BODY,
        "Sales by week\nPrinted, 2024\n\n" + PLAIN,
        "userId,movieId,rating,timestamp\n" + BODY,
        "reviewerID,asin,overall,unixReviewTime\n" + BODY,
        "Customer ID,Product ID,Stars,Created at\n" + BODY,
        "note,user,item,rating,time\n" + "".join(f'"a, ""b""\nc",{line}\n' for line in BODY.split()),
    ],
)
def test_a_table_reads_the_same_however_it_is_laid_out(content):
    assert converted(content) == ROWS


@pytest.mark.parametrize(("ending", "module"), {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items())
def test_compressed_files_are_read_and_cut_ones_refused(ending, module):
    packed = module.compress(PLAIN.encode())
    assert converted(packed, f"in.csv.{ending}") == ROWS
    with pytest.raises(UserError, match="Cannot read"):
        converted(packed[:-9], f"in.csv.{ending}")


def test_a_zip_must_hold_one_table():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN)
    convert("in.zip", "shop")
    assert read_back() == ROWS
    with zipfile.ZipFile("in.zip", "a") as archive:
        archive.writestr("b.csv", PLAIN)
    with pytest.raises(UserError, match="holds 2 files"):
        convert("in.zip", "other")


def test_json_lines_keep_ids_that_look_like_other_types():
    ids = ["2024-01-01T00:00:00Z", "6F9619FF-8B86-D011-B42D-00C04FC964FF", 12345678901234567890123]
    records = [
        {"user_id": ids[1], "business_id": each, "date": "2024-03-01 09:00:00", "x": {}} for each in ids
    ]
    content = gzip.compress("\n".join(map(json.dumps, records)).encode())
    assert converted(content, "in.json.gz", time_column="date") == [
        (ids[1], str(each), 1709283600) for each in ids
    ]


def test_parquet_is_read_by_its_exact_name_with_its_own_types():
    for name, user in (("in[1].parquet", 7), ("in1.parquet", 8)):
        row = f"{user} AS user_id, '042' AS item_id, TIMESTAMP '2024-03-01 09:00:00.25' AS time"
        duckdb.execute(f"COPY (SELECT {row}, ['Tea, green', 'Gifts'] AS tags) TO '{name}'").fetchall()
    convert("in[1].parquet", "shop", items="in1.parquet")
    assert read_back() == [("7", "042", 1709283600.25)]
    assert read_back("item") == [("042", "Tea,_green Gifts")]


_CHARACTERS = st.sampled_from("\"'\\,;:#|0 é\u2028") | st.characters(
    codec="utf-8", exclude_characters="\t\r\n\0[.+"
)


@given(
    st.lists(st.text(_CHARACTERS, min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1, max_size=5)
)
@example(["1 2"])
@example(['"a"', '"', '""', '"open', '12"', '" a "', "[PAD]", "1.0", "1e3", "\\N", "\ufeffa"])
def test_any_id_comes_back_exactly(ids):
    with Path("in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("user", "item"), *((each, each) for each in ids)])
    convert("in.csv", "shop", file_order=True, overwrite=True, encoding="utf-8", item_column="item")
    assert [row[:2] for row in read_back()] == [(each, each) for each in ids]


@pytest.mark.parametrize(
    ("times", "options", "seconds"),
    [
        (["2024-03-01T09:00:00Z", "2024-03-01 10:00:01 +0100", "2024/03/01 09:00:02.5"], {}, [0, 1, 2.5]),
        (["01.03.2024 09:00", "13.03.2024 09:00"], {}, [0, 12 * 86400]),
        (["3/1/2024 9:00 AM", "3/13/2024 1:00:05 PM"], {}, [0, 12 * 86400 + 4 * 3600 + 5]),
        (["01/03/2024 09:00"], {"date_format": "dmy"}, [0]),
        (["03/01/2024 09:00"], {"date_format": "mdy"}, [0]),
        (["03/03/2024 09:00"], {}, [2 * 86400]),
        (["1 Mar 24, 9h"], {"date_format": "%d %b %y, %Hh"}, [0]),
        (["20240301090000", "20240302090001"], {}, [0, 86401]),
        (["1032024", "13032024"], {}, [-9 * 3600, 12 * 86400 - 9 * 3600]),
        (["1 Mar 2024 09:00", "March 2, 2024 9:00 PM"], {}, [0, 86400 + 12 * 3600]),
        (["1.7092836e9", "1709283600,5"], {}, [0, 0.5]),
    ],
)
def test_dates_become_seconds_in_utc(times, options, seconds):
    assert [row[2] - 1709283600 for row in converted(with_times(*times), **options)] == seconds


def test_nanoseconds_stay_apart():
    times = [1709283600000000002, 1709283600000000001]
    assert [row[2] for row in converted(with_times(*times))] == times


def test_a_date_column_and_a_clock_column_join():
    content = "user,item,date,time\nkim,tea,2024-03-01,09:00\n"
    assert converted(content) == [("kim", "tea", 1709283600)]
    assert converted(content, time_column="date+time") == [("kim", "tea", 1709283600)]


@pytest.mark.parametrize(
    ("header", "cells", "time_column"),
    [
        ("OrderDate,Time", ["2024-03-01,9:00", "2024-03-01,0:09:15"], None),
        ("date,time", ["01.03.2024,90000", "01.03.2024,915"], "date+time"),
        ("day,month,year,hour,minute,second", ["1,3,2024,9,0,0", "1,3,2024,0,9,15"], None),
    ],
)
def test_a_time_in_several_columns_is_joined(header, cells, time_column):
    content = f"user,item,{header}\n" + "".join(f"kim,tea,{each}\n" for each in cells)
    rows = converted(content, time_column=time_column, date_format="dmy")
    assert [row[2] for row in rows] == [1709283600, 1709283600 - 9 * 3600 + 555]


def test_file_order_must_be_asked_for():
    with pytest.raises(UserError, match="--file_order"):
        converted("user,item\nkim,tea\nkim,jam\n")
    assert converted("user,item\nkim,tea\nkim,jam\n", file_order=True) == [
        ("kim", "tea", 2),
        ("kim", "jam", 3),
    ]


def test_columns_can_be_named_or_numbered():
    content = "Wer,Was,Note,Wann\n" + BODY
    assert (
        converted(content, user_column="wer", item_column="Was", rating_column="3", time_column="4") == ROWS
    )
    assert converted("tea,kim,5\n", user_column="2", item_column="1", time_column="3") == [("kim", "tea", 5)]
    assert converted(PLAIN.replace("4.5", "good"), rating_column="none")[0] == ("kim", "042", 1709283600)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    content = PLAIN.replace("kim", "Zoë€").encode(encoding)
    with pytest.raises(UserError, match="--encoding="):
        converted(content)
    assert converted(content, encoding=encoding)[0][0] == "Zoë€"


def test_an_opening_quote_is_text_under_no_quotes():
    content = 'user\titem\ttime\nkim\t"Big" tea\t1\n'
    with pytest.raises(UserError, match="--no_quotes"):
        converted(content)
    assert converted(content, no_quotes=True, separator=r"\t") == [("kim", '"Big" tea', 1)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (with_times("01/01/2024", "02/03/2024"), {}, "row 3: .* day or month first.*--date_format=dmy"),
        (with_times("13/01/2024", "01/13/2024", "14/01/2024"), {}, "row 3: time '01/13/2024' is not a time"),
        (with_times("20240301", "2024-03-02"), {}, "row 3: time '2024-03-02' is not a time"),
        (with_times("01/02/03"), {}, "row 2: .*--date_format="),
        (with_times("2024-02-30"), {}, "row 2: time '2024-02-30'"),
        (with_times("5"), {"date_format": "%Q"}, "--date_format=%Q"),
        (PLAIN + "\n\nbo,tea,2,\n", {}, "row 7: timestamp '' is not a time"),
        (PLAIN + "bo,tea,inf,5\n", {}, "row 5: rating 'inf' is not a number"),
        (PLAIN + 'bo,tea,"1,500",5\n', {}, "row 5: rating '1,500' is not a number"),
        (PLAIN + "bo,tea,1,2,3\n", {}, "row 5: the cell '3' lies beyond"),
        (PLAIN + 'bo,"tea\tpot",1,2\n', {}, "row 5: item .* holds a tab"),
        ("Wer,Was,Note,Wann\n" + BODY, {}, "no user column. Its columns are 'Wer', .*--user_column"),
        (PLAIN, {"item_column": "sku"}, "--item_column=sku is not a column"),
        (PLAIN, {"item_column": "1", "user_column": "user"}, "is already used"),
        (PLAIN, {"encoding": "klingon"}, "no encoding 'klingon'"),
        (PLAIN, {"time_column": "timestamp", "file_order": True}, "Give one of them"),
        (PLAIN, {"items": "nowhere.csv"}, "Cannot read nowhere.csv"),
        (PLAIN + 'bo,"tea,1,2\n' + BODY, {}, "--no_quotes"),
        (PLAIN + 'bo,"tea,1,2\n' + BODY, {"separator": ","}, "--no_quotes"),
        (PLAIN, {"preset": "yalp"}, "no preset 'yalp'"),
        (PLAIN, {"preset": "yelp"}, "leave none of the 3 rows"),
        (PLAIN, {"file_order": "false"}, "must be True or False"),
        (PLAIN, {"user_colum": "user"}, "Did you mean 'user_column'"),
        ("user,item,time\n", {}, "no row with both"),
        (",,\n,,\n", {}, "is empty"),
        ("\n\n", {}, "is empty"),
    ],
)
def test_a_doubtful_table_is_refused_and_nothing_is_written(content, options, message):
    with pytest.raises(UserError, match=message):
        converted(content, **options)
    assert list(Path("dataset").glob("*")) == []


def test_cells_of_many_lines_do_not_confuse_the_reader():
    content = "user,item,time,review\n" + 'kim,tea,1,"Good; very.\n\nA|B|C|D|E, too"\n' * 25_000
    assert converted(content) == [("kim", "tea", 1)] * 25_000


def test_a_quote_that_never_closes_swallows_no_rows():
    with pytest.raises(UserError, match="30002"):
        converted("user,item,time,note\n" + "kim,tea,1,\n" * 30_000 + 'kim,tea,2,"Big\nkim,jam,3,\n')


def test_quotes_that_first_appear_far_down_are_still_quotes():
    content = "user,item,time\n" + "kim,tea,1\n" * 30_000 + 'kim,"tea, green",2\n'
    assert converted(content)[-1] == ("kim", "tea, green", 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("items.csv", 'id,title,genres\n042,"Up, Up",Film Noir|Kids\' TV\n42,Down,Jazz\n9,Unsold,\n'),
        ("items.csv", "sku,category\n042,Film Noir\n42,Jazz\n042,Kids' TV\n042,Film Noir\nnull,\n"),
        ("items.csv", "asin;categories\n042;[['Film Noir'], [\"Kids' TV\"]]\n42;['Jazz']\nnull;[]\n"),
        ("items.dat", '042::"Été" 1, 2::Film Noir|Kids\' TV\n42::Down::Jazz\n'.encode("latin-1")),
        (
            "items.json",
            '{"business_id":"042","categories":"Film Noir, Kids\' TV"}\n'
            '{"business_id":42,"categories":"Jazz"}',
        ),
        ("items.json", '[{"id":"042","tags":["Film Noir","Kids\' TV"]}, {"id":"42","tags":["Jazz"]}]'),
    ],
)
def test_categories_stay_whole_phrases(name, content):
    assert categories(content, name) == {"042": ["Film_Noir", "Kids'_TV"], "42": ["Jazz"]}


def test_the_item_table_has_flags_of_its_own():
    content = "Nr;Art\n42;Thé, vert/Café\n".encode("cp1252")
    flags = {"items_id_column": "Nr", "category_column": "Art", "category_separator": "/"}
    with pytest.raises(UserError, match=r"row 2 is not UTF-8.*--items_encoding="):
        categories(content, **flags)
    assert categories(content, **flags, items_encoding="cp1252") == {"42": ["Thé,_vert", "Café"]}


def test_an_item_table_of_other_ids_is_refused():
    with pytest.raises(UserError, match="describes no item"):
        categories("item,category\n1,Jazz\n")


def test_a_data_set_is_replaced_only_when_asked_and_only_by_a_whole_one():
    categories("item,category\n42,Jazz\n")
    write("dataset/shop/notes.txt", "mine")
    before = {path: path.read_bytes() for path in Path("dataset/shop").iterdir()}
    with pytest.raises(UserError, match="--overwrite"):
        convert(write("new.csv", "a,b,1,2\n"), "shop")
    with pytest.raises(UserError, match="Cannot read"):
        convert("new.csv", "shop", items="nowhere.csv", overwrite=True)
    assert {path: path.read_bytes() for path in Path("dataset/shop").iterdir()} == before
    convert("new.csv", "shop", overwrite=True)
    assert read_back() == [("a", "b", 1, 2)]
    assert {path.name for path in Path("dataset").rglob("*")} == {
        "shop",
        "shop.inter",
        "shop.source.json",
        "notes.txt",
    }


@pytest.mark.parametrize("name", ["../shop", "a/b", "", ".."])
def test_a_data_set_name_is_no_path(name):
    with pytest.raises(UserError, match="plain name"):
        convert(write("in.csv", PLAIN), name)


def test_a_full_disk_is_named_and_spoils_no_data_set(monkeypatch):
    categories("item,category\n42,Jazz\n")
    before = {path: path.read_bytes() for path in Path("dataset/shop").iterdir()}

    def fill_the_disk(*_):
        yield "item_id:token\n"
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("recbole_guesr.conversion.convert._item_lines", fill_the_disk)
    for name in ("shop", "other"):
        with pytest.raises(UserError, match=f"Cannot write to .*{name}: No space left"):
            convert(write("new.csv", "a,42,1,2\n"), name, items="items.csv", overwrite=True)
    assert {path: path.read_bytes() for path in Path("dataset").glob("*/*")} == before
    assert not Path("dataset/other").exists()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_no_copy_of_the_table_exists_while_it_is_read(monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    os.mkfifo("in.csv")
    with ThreadPoolExecutor() as pool:
        report = pool.submit(convert, "in.csv", "shop")
        with Path("in.csv").open("w") as pipe:
            pipe.write("user,item,time,card\n" + "kim,tea,1,4000123412341234\n" * 60_000)
            pipe.flush()
            assert [path for path in Path().rglob("*") if path.is_file()] == []
    assert report.result()["interactions"]["counts"]["rows"] == 60_000


@given(st.text(_CHARACTERS | st.sampled_from("\t\n"), max_size=8), st.text(_CHARACTERS, max_size=8))
@example('"Big" tea', "'a', b")
@example('"', "NA")
def test_the_item_file_reads_back_as_the_catalogue(title, category):
    rows = pd.DataFrame({"user": ["kim"], "item": ["b"], "time": [1]})
    items = pd.DataFrame({"id": ['"a', "b", "c"], "title": [title, "B", title], "tags": [category, "x", "y"]})
    convert(rows, "shop", items=items, overwrite=True, encoding="utf-8")
    stored = read_catalogue(
        AtomicFile(Path("dataset/shop/shop.item"), "\t", None, {}), "item_id", "auto", " "
    )
    assert vars(stored) == vars(read_table(rows, items, encoding="utf-8").catalogue)
    assert stored.ids == ["b", '"a', "c"]


def test_a_preset_is_recorded_and_counted_but_drops_no_row(capsys):
    reviews = [
        {"user_id": f"u{user}", "business_id": f"b{item}", "stars": 2 if item == 15 else 4, "date": day}
        for day, (user, item) in enumerate(product(range(15), range(16)))
    ]
    write("reviews.json", "\n".join(map(json.dumps, reviews)))
    write("meta.json", "{'asin': 'b0', 'title': 'Cafe', 'categories': [['Food']]}\n{'asin': 'shut'}\n")
    assert main(["convert", "reviews.json", "--items=meta.json", "--dataset=shop", "--preset=yelp2020"]) == 0
    assert "keeps 225 rows, 15 users, 15 items.\nThese are not" in capsys.readouterr().out
    assert json.loads(Path("dataset/shop/shop.source.json").read_text())["preset"] == "yelp"
    assert len(read_back()) == 240
    assert (len(read_back("item")), read_back("item")[0]) == (16, ("b0", "Cafe", "Food"))


def test_the_command_says_what_it_took_each_column_to_be(capsys):
    assert main(["convert", write("in.csv", BODY + ",tea,1,1\nbo,,1,1\n"), "--dataset=shop"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for expected in (
        "No header",
        "user column 1",
        "time column 4",
        "Left out 2 rows",
        "3 rows, 2 users, 3 items",
    ):
        assert expected in printed


def test_the_command_needs_no_torch_and_no_unicode_terminal():
    write("in.csv", PLAIN.replace("kim", "金"))
    code = "import sys, recbole_guesr.cli as c; sys.stdout.reconfigure(encoding='ascii'); "
    code += "assert c.main(['convert', 'in.csv', '--dataset=shop']) == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_duckdb_may_not_fetch_extensions():
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert connect().execute(settings).fetchall() == [("false",), ("false",)]


def test_a_line_past_the_limit_is_refused_with_the_cause():
    with pytest.raises(UserError, match=r"row 3: a cell is longer than 2,000,000"):
        converted("user,item,time\na,b,1\n" + "x" * 3_000_000 + ",b,2\n")
