"""The command's files: lists of ids in, and recommendations out."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from recbole_guesr.cells import spreadsheet_safe
from recbole_guesr.errors import UserError
from recbole_guesr.files import atomic_writer
from recbole_guesr.serving.ids import listing
from recbole_guesr.serving.tabulator import joined

COLUMNS = ["query", "rank", "item_id", "score"]


def read_ids(path: Path, known: set[str]) -> list[str]:
    """The ids of a file with one a line, bare or as the first column of a CSV.

    A list of banned items that is misread bans nothing, so the reading is held against the `known` ids.
    """
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
        text = "".join(line for line in lines if line not in known)
        marks = max(",\t;|", key=re.sub(r'"[^"]*"', "", text).count)
        rows = [
            [line] if line in known else next(csv.reader([line], delimiter=marks, skipinitialspace=True))
            for line in lines
        ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}."
        ) from error
    ids = [_unescaped(row[0].strip(), known) for row in rows]
    if misplaced := [cell for row in rows for cell in row[1:] if cell.strip() in known]:
        raise UserError(
            f"{path} has item ids beyond its first column: {listing(misplaced)}. Give it one id a line."
        )
    # Where other lines are clean, "Blue pen 2" is taken for an unknown id, and "2 recalled" is not.
    words_read = None if known.isdisjoint(ids) else 1
    for each in ids:
        words = re.findall(r"""[^\s'"\[\]]+""", each)[:words_read]
        if each not in known and not known.isdisjoint(word.removesuffix(".0") for word in words):
            raise UserError(f"{path} has the line {each!r}, which is more than an id. Give it one id a line.")
    return ids


def _unescaped(cell: str, known: set[str]) -> str:
    """Our own CSV puts an apostrophe before an id that looks like a formula."""
    return cell[1:] if cell not in known and cell.startswith("'") and cell[1:] in known else cell


def write_csv(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """In UTF-8, whatever the terminal's encoding: any id must fit."""
    escaped: set[str] = set()
    _write_rows([COLUMNS], file)
    for table in tables:
        queries, items = table["query"].tolist(), table["item_id"].tolist()
        safe = {text: spreadsheet_safe(text) for text in {*queries, *items}}
        escaped.update(text for text, cell in safe.items() if cell != text)
        scores = (f"{score:.7g}" for score in table["score"].tolist())
        ranks = table["rank"].tolist()
        _write_rows(zip(map(safe.get, queries), ranks, map(safe.get, items), scores, strict=True), file)
    if escaped:
        print(
            f"warning: An apostrophe stands before {listing(sorted(escaped))}, which a spreadsheet would run "
            "as a formula. --output=lists.parquet or lists.jsonl keeps every id unchanged.",
            file=sys.stderr,
        )


def _write_rows(rows: Iterable[Iterable[Any]], file: BinaryIO) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    rest = memoryview(text.getvalue().encode())
    while rest:  # an unbuffered stream may take only a part, and reports why at the next write
        rest = rest[file.write(rest) :]
    file.flush()


def _write_json_lines(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    for table in tables:
        rows = zip(*(table[name].tolist() for name in COLUMNS), strict=True)
        file.write("".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows).encode())


def _write_parquet(tables: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    import duckdb

    columns = "query::TEXT AS query, rank::BIGINT AS rank, item_id::TEXT AS item_id, score::FLOAT AS score"
    try:
        with duckdb.connect() as connection:
            connection.from_df(joined(tables)).project(columns).write_parquet(file.name, use_tmp_file=False)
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
