"""A new table is read as the model's own was. UserKNN trains at once."""

from pathlib import Path

import pandas as pd
import pytest

from recbole_guesr import UserError, convert, load, train
from recbole_guesr.data.clock import has_clock
from tests.support import HEADER, rows_of, walks, write_dataset
from tests.updating.test_update import frame, history, rows_in

ROWS = rows_of(walks(users=12, items=20))
LAST = 1_706_745_600  # 1 February 2024


def trained(table, **options):
    if isinstance(table, list):
        Path("old.csv").write_text("\n".join(table) + "\n")
        table = "old.csv"
    return load(train("UserKNN", table, protocol="loo", show_progress=False, **options)["checkpoint"])


def added(model, text, **options):
    Path("new.csv").write_text(text)
    before = set(rows_in(model))
    return [row for row in rows_in(model.update("new.csv", **options)) if row not in before]


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """Unusual names, a decoy for the user, dates with the day first, padded ids, and a condition."""
    lines = [f"x,{user},{int(item[1:]):03},{13 + time % 100}/01/2024,1" for user, item, _, time in ROWS]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("orders"))
        Path("old.csv").write_text("\n".join(["user_id,who,what,day,n", *lines, "x,u1,fee,13/01/2024,0"]))
        options = {"user_column": "who", "item_column": "what", "time_column": "day", "where": "n > 0"}
        convert("old.csv", "orders", **options)
        return trained("orders")


@pytest.mark.parametrize(
    "text",
    [
        "user_id,who,what,day,n\nx,u1,007,01/02/2024,1\nx,u1,008,01/02/2024,-1\n",
        "Orders of today\nN;Day;What;Who\n1;01/02/2024;007;u1\n",
        "x,u1,007,01/02/2024,1\n",
        "customer,sku,timestamp,n\nu1,007,1706745600000,1\n",
    ],
)
def test_one_row_is_read_with_the_models_columns_date_order_unit_and_condition(orders, text):
    assert added(orders, text) == [("u1", "007", LAST)]


@pytest.mark.parametrize("text", ["", "who,what,day,n\n", "who,what,day,n\nu1,007,01/02/2024,0\n"])
def test_a_table_with_no_rows_changes_nothing(orders, text):
    assert added(orders, text) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,what,day,n\nx,007,01/02/2024,1\n", "found no user column"),
        ("who,what,day\nu1,007,01/02/2024\n", "--where='' keeps every row"),
        ("who,what,day,n\nu1,7,01/02/2024,1\n", "row 2: what '7' seems to have lost leading zeros"),
        ("x,007,u1,01/02/2024,1\n", "items where the model's table had users"),
        ("who,what,day,n\nu1,007,12,1\n", "cannot be compared with the model's"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(orders, text, message):
    with pytest.raises(UserError, match=message):
        added(orders, text)


def test_options_outrank_the_remembered_ones_for_one_update_only(orders):
    text = "user_id,who,what,day,n\nx,u1,007,02/01/2024,0\n"
    assert added(orders, text, where="", user_column="user_id", date_format="mdy") == [("x", "007", LAST)]
    assert added(orders.update("new.csv", where=""), text.replace("007", "008")) == []


def test_an_item_that_the_condition_kept_out_stays_out(orders):
    items = pd.DataFrame({"what": ["fee", "kite"], "title": ["Postage", "A kite"]})
    assert orders.update(items=items)._file.catalogue().ids == [*orders.item_ids, "kite"]


def test_a_condition_that_ended_the_old_rows_is_not_applied_silently():
    old = frame(*[(user, item, time) for user, item, _, time in ROWS])
    new = frame(("u1", "i1", LAST))
    with pytest.raises(UserError, match="may shut out later times"):
        trained(old, where="time < 1700000009").update(new)
    assert rows_in(trained(old, where="time >= 1700000001").update(new)).count(("u1", "i1", LAST)) == 1


def test_ids_keep_a_dataframes_type_until_one_does_not_fit_it():
    model = trained(frame(*[(int(user[1:]), int(item[1:]), time * 1000) for user, item, _, time in ROWS]))
    new = model.update(frame((99, "1.0", "2024-02-01"), (99, "kite", "2024-02-02")))
    assert rows_in(new)[-2:] == [("99", "1", LAST * 1000), ("99", "kite", (LAST + 86_400) * 1000)]
    assert (new.user_ids[-1], new.item_ids[0], new.item_ids[-1]) == (99, 0, "kite")


def test_an_id_without_zeros_is_its_own_beside_a_padded_one(orders):
    text = "who,what,day,n\nu1,7,01/02/2024,1\nu1,007,02/02/2024,1\n"
    assert [item for _, item, _ in added(orders, text)] == ["7", "007"]


def test_new_ids_keep_their_point_where_every_old_one_has_it():
    write_dataset([(f"{user[1:]}.0", *rest) for user, *rest in ROWS])
    assert added(trained("shop"), f"user,item,time\n99.0,i1,{LAST}\n") == [("99.0", "i1", LAST)]


def test_exact_times_after_a_copy_with_dates_only_add_nothing(orders):
    dated = orders.update(frame(("u1", "007", LAST), ("u1", "008", LAST)), where="")
    exact = frame(("u1", "007", LAST + 7), ("u1", "008", LAST + 9), ("u1", "008", LAST + 11))
    assert history(dated.update(exact, where=""), "u1") == [*history(dated, "u1"), "008"]


def test_ids_with_thousands_separators_are_refused():
    model = trained(frame(*[(7_310_000 + int(user[1:]), item, time) for user, item, _, time in ROWS]))
    with pytest.raises(UserError, match="'7,310,001' seems to have been saved as a number"):
        model.update(frame(("7,310,001", "i1", LAST)))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%Y-%m-%d"])
def test_old_rows_whose_times_were_cut_short_are_still_old(spelling):
    old = frame(*[(user, item, time) for user, item, _, time in ROWS])
    export = pd.concat([old, frame(("u1", "kite", LAST))])
    export["time"] = pd.to_datetime(export.time, unit="s").dt.strftime(spelling)
    model = trained(old)
    assert sorted(rows_in(model.update(export))) == sorted([*rows_in(model), ("u1", "kite", LAST)])


@pytest.mark.parametrize("category", ["Bath Time", "usb_c"])
def test_a_later_category_keeps_its_spelling(orders, category):
    new = orders.update(items=pd.DataFrame({"what": ["007"], "category": [category]}))
    assert list(new.similar_items("008", allow=["007"], details=True).categories.item()) == [category]


def test_a_decimal_comma_makes_no_new_user():
    model = trained(frame(*[(user[1:], item, time) for user, item, _, time in ROWS]))
    assert added(model, f"user;item;time\n1,0;i1;{LAST}\n") == [("1", "i1", LAST)]


def test_a_whole_number_is_one_id_with_or_without_its_point():
    model = trained(frame(*[(user[1:], item, time) for user, item, _, time in ROWS]))
    model = model.update(frame(("99.0", "i1", LAST), ("ann", "i1", LAST), ("1.0", "i1", LAST)))
    new = model.update(frame(("99.0", "i2", LAST + 1)), forget="1.0")
    assert set(new.user_ids) == set(model.user_ids) - {"1"}
    assert history(new, "99.0") == ["i1", "i2"]


def test_titles_in_the_rows_follow_the_latest_row():
    def title_after(model, *rows):
        new = model.update(pd.DataFrame(rows, columns=columns))
        return new, new.similar_items("i2", allow=["i1"], details=True).title.item()

    columns = ["user", "item", "time", "title"]
    model = trained(pd.DataFrame([(user, item, time, item) for user, item, _, time in ROWS], columns=columns))
    early, late = ("u1", "i1", LAST, "Kite"), ("u1", "i1", LAST + 1, "Red kite")
    assert title_after(model, late, early)[1] == "Red kite"
    assert title_after(title_after(model, late)[0], early)[1] == "Red kite"


def test_a_row_that_the_rating_filter_drops_is_hidden_but_not_learned_from():
    write_dataset(ROWS)
    model = trained("shop", val_interval="{rating: '[2,inf)'}")
    low, high = model.recommend("u1", k=2).item_id
    text = f"{HEADER}\nu1\t{low}\t1\t{LAST}\nu1\t{high}\t2\t{LAST}\n"
    assert added(model, text) == [("u1", high, LAST)]
    assert {low, high}.isdisjoint(model.update("new.csv").recommend("u1").item_id)
    with pytest.raises(UserError, match="new rows have none"):
        model.update(frame(("u1", low, LAST)))


def test_a_model_that_drops_repeats_drops_new_ones():
    write_dataset(ROWS)
    model = trained("shop", rm_dup_inter="first")
    had = history(model, "u1")
    assert history(model.update(frame(("u1", had[0], LAST), ("u1", "kite", LAST))), "u1") == [*had, "kite"]


@pytest.mark.parametrize("option", ["file_order", "sequences"])
def test_rows_without_times_follow_the_old_ones_once(option):
    def lines(sequences):
        if option == "sequences":
            return [" ".join([user, *items]) for user, items in sequences.items()]
        return ["user,item", *(f"{user},{item}" for user, items in sequences.items() for item in items)]

    def updated(model, sequences):
        Path("new.csv").write_text("\n".join(lines(sequences)))
        return model.update("new.csv")

    old = walks(users=12, items=20)
    model, repeat = trained(lines(old), **{option: True}), {"u1": [old["u1"][-1], "kite"]}
    twice = updated(updated(model, repeat), repeat)
    assert history(twice, "u1") == old["u1"] + repeat["u1"]
    assert not has_clock(twice._file.rows().users, twice._file.times)
    whole_log = old | {"u1": [*old["u1"], "kite"]}
    assert {user: history(updated(model, whole_log), user) for user in old} == whole_log
