"""Files as people save them give the clean file's sequences, or a message that names the cause."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbole_guesr import UserError
from recbole_guesr.data import atomic
from tests.support import HEADER, loaders_for, rows_of, tokens_by_user, write_dataset

SEQUENCES = {
    "kim": ["042", "tea", "42", "jam", "oat"],
    "NA": ["None", "42", "tea", "042", "rye"],
    "null": ["jam", "nan", "oat", "tea", "1e3"],
}
ROWS = rows_of(SEQUENCES)
CLEAN = "\n".join([HEADER, *("\t".join(map(str, row)) for row in ROWS)]) + "\n"


def load(text, encoding="utf-8", model="Pop", settings=None):
    path = Path("dataset/shop/shop.inter")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return loaders_for(model, **settings or {})[0].dataset


def contents(dataset):
    return tokens_by_user(dataset, dataset.rows), dataset.rows["rating"].tolist()


def edit_body(edit):
    header, *lines = CLEAN.splitlines()
    return "\n".join([header, *edit(lines)]) + "\n"


def with_cell(line, column, text):
    rows = [row.split("\t") for row in CLEAN.splitlines()]
    rows[line - 1][column] = text
    return "\n".join(map("\t".join, rows))


def quoted():
    text = io.StringIO()
    csv.writer(text, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(
        row.split("\t") for row in CLEAN.splitlines()
    )
    return text.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tab after each row": edit_body(lambda lines: [line + "\t" for line in lines]),
    "tabs after every line": CLEAN.replace("\n", "\t\t\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "\t\t\t\n  \n",
    "spaces round cells": CLEAN.replace("\t", " \t ", 20),
    "header case": CLEAN.replace(HEADER, "User_ID:Token\tITEM_ID:token\tRating:float\tTimestamp:FLOAT"),
    "newest first": edit_body(reversed),
    "quoted cells": quoted(),
    "a column of notes": CLEAN.replace("\n", "\tcheck this\n"),
    "other columns": "\n".join(
        ["note:token\t" + HEADER, *('"so\t' + line for line in CLEAN.splitlines()[1:])]
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_reads_as_the_clean_file(form):
    ratings = [row[2] for row in sorted(ROWS, key=lambda row: row[0])]
    assert contents(load(SAVED_FORMS[form])) == (SEQUENCES, ratings)


def test_reading_in_chunks_changes_nothing(monkeypatch):
    whole = contents(load(CLEAN))
    monkeypatch.setattr(atomic, "_ROWS_PER_CHUNK", 4)
    assert contents(load(SAVED_FORMS["blank lines"])) == whole
    with pytest.raises(UserError, match="line 11: timestamp"):
        load(with_cell(11, 3, "soon"))


@pytest.mark.parametrize("separator", [",", "::"])
def test_another_separator_is_a_setting(separator):
    text = CLEAN.replace("\t", separator)
    assert contents(load(text, settings={"field_separator": separator}))[0] == SEQUENCES


def test_numeric_ids_stay_text():
    sequences = {"1": ["007", "7", "7.0", "70"], "01": ["7", "70", "007"]}
    write_dataset(rows_of(sequences))
    dataset = loaders_for("Pop")[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == sequences


def test_another_encoding_is_refused_until_it_is_named():
    with pytest.raises(UserError, match="--encoding"):
        load(CLEAN, "utf-16")
    assert contents(load(CLEAN, "utf-16", settings={"encoding": "utf-16"}))[0] == SEQUENCES


def test_rows_without_a_user_or_item_are_left_out_and_counted(caplog):
    text = edit_body(lambda lines: ["\tx\t1\t5", *lines[:4], "kim\t \t1\t5", *lines[4:]])
    assert contents(load(text))[0] == SEQUENCES
    assert "left out 2 rows with no user or no item, the first on line 2" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(6, 3, ""), "line 6: timestamp is empty"),
        (with_cell(6, 3, "inf"), "line 6: timestamp is empty or not finite"),
        (with_cell(4, 3, "2024-13-01"), "line 4: timestamp '2024-13-01' is not a number"),
        (with_cell(3, 2, "4,5"), "line 3: rating '4,5' is not a number"),
        (with_cell(5, 1, "two\tcells"), "line 5: the cell '1700000003' has no column"),
        (with_cell(5, 1, "a\t" * 9), "does not fit its header"),
        (with_cell(2, 1, "a\t" * 9), "line 2|does not fit its header"),
        (with_cell(1, 0, "user_id"), "line 1: header cell 'user_id' is not name:type"),
        (with_cell(1, 0, "buyer:token"), "no column user_id:token.*--USER_ID_FIELD"),
        (with_cell(1, 2, "Item_id:token"), "two columns stand for item_id"),
        (with_cell(1, 3, "when:float"), "no column timestamp:float.*--TIME_FIELD"),
        (CLEAN.replace("\t", ","), "--field_separator"),
        ("x" * 200_000, "header is longer"),
        (with_cell(3, 0, "x" * 1001), "line 3: user_id .* longer than 1,000"),
        (HEADER + "\n", "has no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:40] if "\n" not in value else "file",
)
def test_a_faulty_file_names_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_file_order_serves_as_time_when_asked():
    write_dataset([row[:2] for row in ROWS], header="user_id:token\titem_id:token")
    dataset = loaders_for("SASRec", TIME_FIELD="None")[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == SEQUENCES


IDS = st.text(
    st.characters(exclude_categories=["Cc", "Cs", "Z"], exclude_characters='"'), min_size=1, max_size=6
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.dictionaries(IDS, st.lists(IDS, min_size=3, max_size=6), min_size=1, max_size=4))
def test_any_ids_come_back_exactly(sequences):
    write_dataset(rows_of(sequences))
    dataset = loaders_for("Pop", train_neg_sample_args=None)[0].dataset
    assert tokens_by_user(dataset, dataset.rows) == sequences
