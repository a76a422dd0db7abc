import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_guesr import UserError
from recbole_guesr.conversion.reading import read_table, summarise
from recbole_guesr.conversion.tables import FrameTable

T = 1709283600  # 2024-03-01 09:00 UTC
ORDER = {"file_order": True}


def read(table, items=None, **options):
    """Each table is a DataFrame, or the text of a file in which / ends a line."""

    def saved(content, name):
        if not isinstance(content, str):
            return content
        path = Path(name + (".json" if content.startswith(("{", "[")) else ".csv"))
        path.write_text(content.replace("/", "\n"), encoding="utf-8")
        return path

    return read_table(saved(table, "in"), saved(items, "items"), **options)


def triples(table, **options):
    data = read(table, **options)
    rows, items = data.interactions, data.catalogue.ids
    each_row = zip(rows.users, rows.items, rows.times.tolist(), strict=True)
    return [(rows.user_ids[user - 1], items[item - 1], time) for user, item, time in each_row]


def test_ids_are_numbered_in_sorted_order_and_items_without_rows_come_last():
    data = read("user,item,time/lee,9,3/Kim,10,1/lee,10,2", "id,title/9,Nine/0,  A \tnew\0cafe\u0301")
    assert data.interactions.user_ids == ["Kim", "lee"]
    assert data.interactions.users.tolist() == [2, 1, 2]
    assert data.interactions.items.tolist() == [2, 1, 1]
    assert data.interactions.times.dtype == np.int64
    assert vars(data.catalogue) == {
        "ids": ["10", "9", "0"],
        "titles": ["", "Nine", "A new café"],
        "categories": [(), (), ()],
    }


def test_reading_imports_neither_torch_nor_recbole():
    code = "import sys, recbole_guesr.conversion.reading; assert not {'torch', 'recbole'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("1,2024-03-01,7,0/1,2024-03-02,8,0", {}, "holds dates.*--item_column"),
        (f"1,{T},5,70/1,{T + 9},5,81", {}, "timestamps.*--item_column"),
        (f"user,item,time/1,{T},70/1,{T + 9},81", {}, "timestamps.*--item_column"),
        (f"1,4.5,70,{T}/1,3,81,{T + 9}", {}, "fractions.*--item_column"),
        (f"1,7,{T},5/1,8,{T + 9},3", {}, "reaches.*--rating_column"),
        ("1,7,3600,5/1,8,7200,3", {}, "changed places"),
        ("1,7,1,5/1,8,2,5/1,9,3,4", {}, "as a rating does.*--time_column"),
        (f"B00000000A,A1BCDEFGHIJ,5,{T}", {}, "--user_column=2 --item_column=1"),
        ("user,item,time/kim,tea,5/kim,jam,5", {}, "same in every row.*--file_order"),
        ("user,item,date,time/kim,tea,2024-03-01,2200", {}, r"--time_column=date\+time"),
        ("user,item,OrderDate,OrderTime/kim,tea,2024-03-01,2200", {}, "time of day"),
        ("user,item,date/kim,tea,300124/kim,jam,020224", {}, "--date_format="),
        ("user,item,date/kim,tea,01022024/kim,jam,03022024", {}, "day or month first"),
        ("user,item,date/kim,tea,30012024/kim,jam,03022024/kim,jam,0", {}, "row 4: date '0' is not a time"),
        (f"user,item,time/kim,a,{T}/kim,b,{T}000/kim,c,{T + 1}", {"time_column": "time"}, "row 3.*unit"),
        ("user,item,time/kim,a,1.70928E+12/kim,b,1.70929E+12", {}, "row 2.*rounded"),
        ("user,item,time/kim,9.78031E+12,1", {}, "row 2.*lost digits"),
        ("user,item,time/5,a,1/5.0,b,2", {}, r"both 5 and 5\.0"),
        (
            'user,item,time,note/kim,a,1,"Good/kim,b,2,/lee,a,3,for 9"',
            {},
            "row 2: .*next 2 rows.*--no_quotes",
        ),
        ('user;note;item/kim;"Good;a/kim;for 9";b', ORDER, "row 2: .*--no_quotes"),
        ("1 7 8 9/2 8 7", ORDER, "--sequences"),
        ("1 7 8 9/2 8 7", {"user_column": "1", "item_column": "2", **ORDER}, "--sequences"),
        ("1 7 8 9/2 8 7 6/3 9 7 8", ORDER, "--sequences"),
        ("1 7 8 9 6/2 8 7 6 5", {}, "--sequences"),
        ("1\t7 8 9/2\t8 7", ORDER, "--sequences"),
        ("user,item/kim,tea|jam/lee,jam|tea|bun", ORDER, "--sequences"),
        ('{"user": 1, "item": [7, 8], "time": 1}', {}, "is a list.*--sequences"),
        ("7 8 9/7 6", {"sequences": True}, "start with the same value"),
        ('{"user": {"0": 1}, "item": {"0": 2}}', ORDER, "orient='records'"),
        ("klant,boek/kim,tea/kim,jam", ORDER, "--header or --no_header"),
        ("V1,V2/kim,tea/kim,jam", ORDER, "--header or --no_header"),
        (f"0,1,2,3/7,1,5,{T}/7,2,4,{T + 1}", {}, "--header or --no_header"),
        ("klant,isbn13/kim,97/kim,98", ORDER, "--header or --no_header"),
        ('user,item/kim,"[tea, jam]"/lee,"{7,8}"', ORDER, "--sequences"),
        ("1,20240301,7/1,20240302,8", ORDER, "timestamps.*--item_column"),
        (f"1,7,482113,{T}/1,8,90412,{T + 1}", {}, "reaches 482,113.*--rating_column"),
        ("user,item,dag,time/kim,a,2024-03-01,2200/kim,b,2024-03-02,0800", {}, "date seems to be in dag"),
        ("user,item,date,hour/kim,a,2024-03-01,22/kim,b,2024-03-02,8", {}, "time of day seems to be in hour"),
        ("user,item,time/kim,tea,300120242200/kim,jam,020220240800", {}, "--date_format="),
        ("user,item,date/kim,tea,12.2023/kim,jam,01.2024", {}, "--date_format="),
        ("visit_id,user,item/1,NA,a/2,NA,b/3,NA,a/4,9,a", ORDER, "3 sessions.*--user_column=visit_id"),
        ("user,item/9,a" + "/guest,a" * 6, ORDER, "6 rows.*--where=\"user != 'guest'\""),
        ("user,item/9,a" + "/9,NULL" * 6, ORDER, "every unknown item"),
    ],
)
def test_a_reading_that_the_values_contradict_is_refused(table, options, message):
    with pytest.raises(UserError, match=message):
        read(table, **options)


@pytest.mark.parametrize(
    ("table", "options", "last"),
    [
        ("user,item,time/kim,tea,5/kim,jam,5", {"time_column": "time"}, ("kim", "jam", 5)),
        ("user,item,time/1,1234567897,1/1,1565921496,2", {}, ("1", "1565921496", 2)),
        ("1,9780000000002,5,1/1,4006381333931,4,2", {}, ("1", "4006381333931", 2)),
        (f"1,1234567897,5,{T}/1,1565921496,4,{T + 1}", {}, ("1", "1565921496", T + 1)),
        ("user,item,timestamp,released/kim,a,1,2020-01-01/kim,b,2,2019-01-01", {}, ("kim", "b", 2)),
        ("1,2,3,4/1,3,5,5", {}, ("1", "3", 5)),
        (
            "user,item,date/kim,tea,12.2023/kim,jam,03.2024",
            {"date_format": "%m.%Y"},
            ("kim", "jam", T - 32400),
        ),
        ("user,item,time/kim,eu|7,1/kim,us|7,2", {}, ("kim", "us|7", 2)),
        ("session,user,item,time/1,9,a,1/2,NA,a,2/2,NA,b,3", {}, ("NA", "b", 3)),
        ('user,item,time,note/kim,a,1,"Good./Cheap, light, strong, red"', {}, ("kim", "a", 1)),
        ("user,item,time/5.0,1.0,1/,1.5,2/6.0,1.5,3", {}, ("6", "1.5", 3)),
        ("user,item,time,/kim,a,1,x/kim,b,2,", {}, ("kim", "b", 2)),
        ('user||item||time/kim||"a||b"||1', {"separator": "||"}, ("kim", "a||b", 1)),
        (
            "klant,boek/kim,tea",
            {"user_column": 1, "item_column": 2, "header": True, **ORDER},
            ("kim", "tea", 2),
        ),
        ("klant,boek/kim,tea", {"no_header": True, **ORDER}, ("kim", "tea", 2)),
        ('{/"user": 1, "item": 2, "time": 3/}/{"user": 4,/"item": 5, "time": 6}', {}, ("4", "5", 6)),
    ],
)
def test_a_sound_table_is_not_doubted(table, options, last):
    assert triples(table, **options)[-1] == last


@pytest.mark.parametrize(
    "table",
    [
        "1 7 8 9/2 8",
        "1 7 8 9 /2 8 /",
        "1,7,8,9/2,8,,",
        "1\t7 8 9/2\t8",
        "1\t7,8,9/2\t8",
        "user items/1 7 8 9/2 8",
        "user,items/1,[ 7  8 9]/2,[8]",
        "user,items/1,['7' '8' '9']/2,['8']",
        'user,items/1,"{7,8,9}"/2,{8}',
        'user,items/1,"(7, 8, 9)"/2,"(8,)"',
        'items,user/"[7, 8, 9]",1/[8],2',
        '{"user": 1, "item": [7, 8, 9]}/{"user": 2, "item": [8]}',
        pd.DataFrame({"user": [1, 2], "sequence": [np.array([7, 8, 9]), (8,)]}),
    ],
)
def test_sequences_become_a_row_for_each_item(table):
    assert triples(table, sequences=True) == [("1", "7", 1), ("1", "8", 2), ("1", "9", 3), ("2", "8", 4)]


ORDERS = (
    "Bill,user,item,Quantity,Ship to,date,sent/"
    f"100,kim,a,10,France,13.01.2024,{T}000/"
    f"C101,kim,b,-2,Peru,02.02.2024,{T + 86400}000/"
    f"102,kim,007,0.4,France,20.12.2023,{T}000/"
    f"103,kim,7,,,14.03.2024,{T}000"
)


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("Quantity > 0", "a 007"),
        ("quantity > 9", "a"),
        ("0 >= Quantity", "b"),
        ("Quantity != 0", "a b 007"),
        ("Quantity IN (10, -2) and abs(Quantity) < 5", "b"),
        ("Quantity IS NULL", "7"),
        ("Bill NOT LIKE 'C%' AND \"Ship to\" == 'France'", "a 007"),
        ("item = '007' OR `Ship to` = 'Quantity'", "007"),
        ("date >= '2024-01-20'", "b 7"),
        ("date BETWEEN '2024-01-01' AND '2024-02-02'", "a b"),
        ("year(date) = 2023", "007"),
        ("sent > DATE '2024-03-02'", "b"),
    ],
)
def test_a_condition_compares_cells_as_numbers_dates_or_text(where, items):
    assert [item for _, item, _ in triples(ORDERS, where=where)] == items.split()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Amount > 0", "Amount.*The columns are Bill, user"),
        ("Quantity >", "cannot be used.*such as Quantity > 0"),
        ("Bill > 100", "row 3: --where compares Bill as a number, but 'C101'"),
        ("Quantity > 99", "no row .* Left out 4 rows"),
        ("count(*) > 1", "cannot be used"),
        ("EXISTS (FROM read_text('in.csv'))", "cannot be used.*disabled"),
        ("true; COPY (SELECT 1) TO 'out.csv'", "cannot be used"),
    ],
)
def test_a_wrong_condition_is_explained_and_reaches_no_file(where, message):
    with pytest.raises(UserError, match=message):
        read(ORDERS, where=where)
    assert [path.name for path in Path().glob("*.csv")] == ["in.csv"]


def test_an_item_that_the_condition_removes_does_not_return_as_a_new_one():
    data = read(ORDERS, "id,title/a,Tea/b,Postage/new,Jam", where="Quantity > 1")
    assert data.catalogue.ids == ["a", "new"]


def test_batches_do_not_show(monkeypatch):
    whole = triples(ORDERS, where="Quantity > 0")
    monkeypatch.setattr("recbole_guesr.conversion.delimited.BATCH_ROWS", 1)
    monkeypatch.setattr("recbole_guesr.conversion.columns._BATCHES_JOINED", 2)
    assert triples(ORDERS, where="Quantity > 0") == whole


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("u,a,1,x", "the cell 'x' lies beyond"),
        ('u,"a"b,1', "a quote"),
        ('u,"a,1\nv,b",2', "a quoted cell takes"),
    ],
)
def test_a_fault_in_a_later_batch_is_named_by_its_row(row, problem, tmp_path):
    lines = [f"u{number % 40},i{number % 70},{number}" for number in range(1_600)]
    (tmp_path / "rows.csv").write_text("\n".join(["user,item,time", *lines[:1_200], row, *lines[1_200:]]))
    with pytest.raises(UserError, match=f"row 1202: {problem}"):
        read_table(tmp_path / "rows.csv")


def test_a_batch_of_a_categorical_column_converts_only_its_own_categories(monkeypatch):
    sizes, astype = [], pd.Categorical.astype

    def counting(column, *arguments):
        sizes.append(len(column.categories))
        return astype(column, *arguments)

    table = FrameTable(pd.DataFrame({"item": pd.Categorical([None, *range(3_000)])}))
    monkeypatch.setattr(pd.Categorical, "astype", counting)
    assert [cell for (cells,) in table.batches([0], None) for cell in cells] == ["", *map(str, range(3_000))]
    assert sum(sizes) == 3_000


def test_titles_and_categories_come_from_the_rows_where_these_agree_on_them():
    data = read(
        "user,item,time,Description,category/1,a,1,lost,view/1,a,2,Tea,buy/2,a,3,Tea,view/2,b,4,,view"
    )
    assert (data.catalogue.titles, data.catalogue.categories) == (["Tea", ""], [(), ()])
    data = read("user,item,time,title,genre,card/1,a,1,Good,Pop,1/2,a,2,Bad,Pop,2")
    assert (data.catalogue.titles, data.catalogue.categories) == ([""], [("Pop",)])
    assert "unused   title, card" in summarise(data.report)


@pytest.mark.parametrize(
    ("items", "categories"),
    [
        ('id,tags/a,"Tea, Pots &amp; Cups"', ("Tea", "Pots_&amp;_Cups")),
        ("id,tags/a,['Green tea' 'Jam']", ("Green_tea", "Jam")),
        ('id,tags/a,"[Green tea, Jam]"', ("Green_tea", "Jam")),
        ('id,tags/a,"{""Green tea"",Jam}"', ("Green_tea", "Jam")),
        ("id,tags/a,(no tags)", ("(no_tags)",)),
        ("id,tags/a,Tea;Pots &amp; Cups", ("Tea", "Pots_&amp;_Cups")),
        ('id,tags/a,"Tea, Jam"/b,"Tea, Buns"/c,"Tea, Pots; used"', ("Tea", "Jam")),
        ('id,tags/a,"Tea, green|Jam"/b,"Tea, green"/c,"Tea, red"', ("Tea,_green", "Jam")),
    ],
)
def test_categories_are_split_at_the_mark_that_the_column_uses(items, categories):
    assert read("user,item,time/kim,a,1", items).catalogue.categories[0] == categories


def test_an_unknown_header_does_not_become_an_item():
    assert read("user,item,time/kim,a,1", "Nr,Art/a,Tee/b,Tee").catalogue.ids == ["a", "b"]


def test_titles_in_a_table_with_no_header_are_not_taken_for_categories():
    items = "/".join(f"{number},Part {number}" for number in range(20))
    with pytest.raises(UserError, match="--title_column"):
        read("user,item,time/kim,3,1", items)
    assert read("user,item,time/kim,3,1", items, title_column="2").catalogue.titles[0] == "Part 3"


FRAME = pd.DataFrame({"user": [5, 6], "item": ["a", "b"], "time": [T, T + 1]})
DATES = pd.to_datetime(FRAME["time"], unit="s")


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME, {}),
        (FRAME.assign(time=DATES), {}),
        (FRAME.assign(time=DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")), {}),
        (FRAME.assign(time=DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").astype(object)), {}),
        (FRAME.assign(time=DATES).astype("category"), {}),
        (FRAME.assign(time=DATES).set_index(["time", "user"]), {}),
        (FRAME.set_index("user", drop=False), {}),
        (FRAME.reindex([0, 9, 1]), {}),
        (FRAME.convert_dtypes().reindex([0, 9, 1]), {}),
        (FRAME.assign(user=pd.Series([5.0, "6"], dtype=object)), {}),
        (FRAME.set_axis(range(3), axis=1), {"time_column": 2}),
        (
            FRAME.set_axis([("who", 1), 0, 1.5], axis=1),
            {"user_column": ("who", 1), "item_column": 0, "time_column": 1.5},
        ),
        (FRAME.assign(gift=[False, False], n=[2, 10]), {"where": "NOT gift AND n > 1"}),
    ],
)
def test_a_dataframe_reads_the_same_whatever_its_types_and_is_left_alone(frame, options):
    before = frame.copy(deep=True)
    assert triples(frame, **options) == [("5", "a", T), ("6", "b", T + 1)]
    pd.testing.assert_frame_equal(frame, before)


def test_a_dataframe_keeps_long_ids_and_fine_times():
    frame = pd.DataFrame({"user": pd.array([2**62 + 1, None], "Int64"), "item": 1, "time": T * 10**9 + 1})
    assert triples(frame) == [(str(2**62 + 1), "1", T * 10**9 + 1)]
    with pytest.raises(UserError, match="lost digits"):
        read(frame.astype({"user": float}))


def test_a_dataframe_of_items_may_hold_lists():
    items = pd.DataFrame({"genres": [["Film Noir", "Jazz"], np.array(["Pop"]), None]}, index=list("abc"))
    catalogue = read(FRAME, items.rename_axis("item")).catalogue
    assert (catalogue.ids, catalogue.categories) == (["a", "b", "c"], [("Film_Noir", "Jazz"), ("Pop",), ()])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.assign(time=[DATES[0], pd.NaT]), "The DataFrame row 2: time '' is not a time"),
        (FRAME[:0], "no row with both"),
        (pd.DataFrame(), "no user column"),
        (FRAME.to_dict(), "path or a pandas DataFrame, not dict"),
    ],
)
def test_a_faulty_dataframe_is_refused(table, message):
    with pytest.raises(UserError, match=message):
        read(table)
