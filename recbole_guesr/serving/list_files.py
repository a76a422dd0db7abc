"""Lists as CSV, JSON Lines or Parquet. There is always a first table, and it gives the columns."""

import csv
import io
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from recbole_guesr.cells import spreadsheet_safe
from recbole_guesr.errors import UserError
from recbole_guesr.files import atomic_writer
from recbole_guesr.serving.ids import listing, shown
from recbole_guesr.serving.tabulator import joined

_IDS = ("query", "item_id")


def write_csv(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """In UTF-8, whatever the terminal's encoding: any id must fit."""
    escaped: set[str] = set()
    for number, table in enumerate(tables):
        if not number:
            _write_rows([list(table)], file)
        _write_rows(zip(*(_cells(table[name], escaped) for name in table), strict=True), file)
    if escaped:
        print(
            f"warning: An apostrophe stands before {listing(sorted(escaped))}, which a spreadsheet would run "
            "as a formula. --output=lists.parquet or lists.jsonl keeps all text unchanged.",
            file=sys.stderr,
        )


def _cells(column: pd.Series, escaped: set[str]) -> list[Any]:
    values = column.tolist()
    if column.name == "rank":
        return values
    if column.name == "score":
        return [f"{score:.7g}" for score in values]
    if column.name == "categories":
        values = list(map("|".join, values))
    safe = {value: spreadsheet_safe(shown(value)) for value in set(values)}
    escaped.update(shown(value) for value, cell in safe.items() if cell != shown(value))
    return [safe[value] for value in values]


def _write_rows(rows: Iterable[Iterable[Any]], file: BinaryIO) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    rest = memoryview(text.getvalue().encode())
    while rest:  # an unbuffered stream may take only a part, and reports why at the next write
        rest = rest[file.write(rest) :]
    file.flush()


def _write_json_lines(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    for table in tables:
        rows = zip(*(table[name].tolist() for name in table), strict=True)
        names = list(table)
        lines = (json.dumps(dict(zip(names, row, strict=True)), default=str) + "\n" for row in rows)
        file.write("".join(lines).encode())


def _write_parquet(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import duckdb

    table = joined(tables)
    # DuckDB would guess the type of a column of objects from its cells, of which there may be none.
    table = table.assign(**{name: table[name].map(shown) for name in _IDS if table[name].dtype == object})
    types = {name: "TEXT" for name in table if table[name].dtype.kind == "O"} | {"categories": "TEXT[]"}
    columns = ", ".join(f"{name}::{types[name]} AS {name}" if name in types else name for name in table)
    try:
        with duckdb.connect() as connection:
            connection.from_df(table).project(columns).write_parquet(file.name, use_tmp_file=False)
    except duckdb.IOException as error:
        raise OSError(None, str(error)) from error


WRITERS = {".csv": write_csv, ".jsonl": _write_json_lines, ".parquet": _write_parquet}


def write_lists(tables: Iterable[pd.DataFrame], path: Path) -> None:
    """In the format that the name's ending says, whole or not at all."""
    try:
        with atomic_writer(path.resolve()) as file:
            WRITERS[path.suffix.lower()](tables, file)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
