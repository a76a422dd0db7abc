import csv
import errno
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest

from recbole_guesr import load
from recbole_guesr.cli import main
from recbole_guesr.serving import list_files


@pytest.fixture
def recommend(trained):
    path = str(trained("GUESR")[0])
    return lambda *flags: main(["recommend", path, *flags])


def items_of(text):
    return {row["item_id"] for row in csv.DictReader(io.StringIO(text))}


@pytest.mark.parametrize(
    "text",
    [
        'i2\na,"b\n=1+1\n',
        '"i2"\r\n"a,""b"\r\n"=1+1"\r\n',
        'i2\n"a,""b"\n\'=1+1\n',
        'item,why\ni2,"old, recalled"\n"a,""b",\n=1+1,sold out\n',
        'i2\trecalled\n"a,""b"\tx\n=1+1\tx\n',
        'i2;1,5\n"a,""b";2\n=1+1;3\n',
    ],
)
def test_a_file_of_ids_is_read_as_people_save_it(text, recommend, capsys):
    Path("banned.csv").write_text(text, newline="")
    assert recommend("--history=i1", '--allow=i2,i3,"a,""b",=1+1', "--exclude_file=banned.csv") == 0
    assert items_of(capsys.readouterr().out) == {"i3"}


@pytest.mark.parametrize(
    "text",
    ["0,i2\n1,i3\n", "i2,i3\n", "'i2'\n'i3'\n", "i2 recalled\n", "i3\ni2 # old\n"],
)
def test_a_file_of_ids_that_would_ban_too_little_is_refused(text, recommend, capsys):
    Path("banned.csv").write_text(text)
    assert recommend("--history=i1", "--exclude_file=banned.csv") == 2
    assert "one id a line" in capsys.readouterr().err


def test_a_column_that_pandas_saved_is_read_without_a_warning(recommend, capsys):
    Path("banned.csv").write_text("item_id\n7.0\n")
    assert recommend("--history=i1", "--allow=7,007", "--exclude_file=banned.csv") == 0
    printed = capsys.readouterr()
    assert (items_of(printed.out), printed.err) == ({"007"}, "")


@pytest.mark.parametrize("flags", [["--all"], ["--all", "--allow="]])
def test_parquet_and_json_lines_hold_the_python_calls_rows(flags, recommend, trained, capsys):
    model = load(trained("GUESR")[0])
    table = model.recommend(model.user_ids, 99, allow=[] if flags[1:] else None)
    expected = list(table.itertuples(index=False, name=None))
    assert [recommend(*flags, "--k=99", f"--output=lists.{kind}") for kind in ("parquet", "jsonl")] == [0, 0]
    stored = duckdb.read_parquet("lists.parquet")
    assert (stored.fetchall(), stored.dtypes) == (expected, ["VARCHAR", "BIGINT", "VARCHAR", "FLOAT"])
    assert [
        tuple(json.loads(line).values()) for line in Path("lists.jsonl").read_text().splitlines()
    ] == expected
    assert capsys.readouterr() == ("", "")


def test_a_csv_file_holds_what_is_printed_and_its_escapes_are_named(recommend, capsys):
    assert recommend("--all", "--k=99", "--output=lists.csv") == recommend("--all", "--k=99") == 0
    printed = capsys.readouterr()
    assert Path("lists.csv").read_text(encoding="utf-8") == printed.out
    assert printed.err.count("An apostrophe stands before '=1+1', which") == 2


def test_a_failed_output_leaves_the_old_file(recommend, monkeypatch, capsys, tmp_path):
    def fill_the_disk(_rows, file):
        file.write(b"query")
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("lists.csv").write_text("old")
    monkeypatch.setattr(list_files, "_write_rows", fill_the_disk)
    assert recommend("--all", "--output=lists.csv") == 2
    assert "Cannot write lists.csv: No space" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.glob("*lists*")} == {"lists.csv": "old"}


@pytest.mark.parametrize(("room", "status"), [(10**6, 0), (5000, 2)])
def test_a_short_write_is_completed_or_reported(room, status, recommend, monkeypatch):
    class Unbuffered(io.BytesIO):
        def write(self, data):
            if self.tell() >= room:
                raise OSError(errno.EFBIG, "File too large")
            return super().write(data[: min(3000, room - self.tell())])

    assert recommend("--all", "--output=lists.csv") == 0
    with Path("stdout").open("wb") as real:
        monkeypatch.setattr(
            sys, "stdout", SimpleNamespace(buffer=Unbuffered(), fileno=real.fileno, isatty=real.isatty)
        )
        assert recommend("--all") == status
    assert sys.stdout.buffer.getvalue() == Path("lists.csv").read_bytes()[:room]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--all", "--output=lists.xlsx"], "should end in .csv"),
        (["--all", "--output=nowhere/lists.csv"], "Cannot write nowhere"),
        (["--all", "--exclude_file=nowhere"], "Cannot read nowhere"),
        (["--similar_to=i1", "--exclude_seen=false"], "does not apply"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_refused(flags, message, recommend, capsys):
    assert recommend(*flags) == 2
    assert message in capsys.readouterr().err
