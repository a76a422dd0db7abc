"""Read a DataFrame, or a Parquet, JSON or delimited file, as batches of text cells."""

import ast
import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Protocol
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd

from recbole_guesr.conversion.delimited import BATCH_ROWS, TOP_ROWS, DelimitedTable
from recbole_guesr.conversion.opening import NoRows, Source
from recbole_guesr.conversion.roles import Layout
from recbole_guesr.conversion.sql import connect, literal
from recbole_guesr.errors import UserError

_JSON, _PARQUET = {".json", ".jsonl", ".ndjson"}, {".parquet", ".pq"}
_RECORDS_FOR_NAMES = 5_000
_QUOTED = r"""(?:'[^']*'|"[^"]*")"""


class Table(Protocol):
    """`top` is its first rows. `labels` is None for delimited text, whose header is one of those rows."""

    labels: Any
    top: list[list[str]]

    def batches(self, positions: list[int], layout: Layout) -> Iterator[list[list[str]]]:
        """The columns at these positions, some rows at a time. An empty cell is ""."""


@contextmanager
def open_table(source: Source) -> Iterator[Table]:
    """A file's format and compression go by its name."""
    if not isinstance(source.table, Path):
        yield FrameTable(source.table)
        return
    suffixes = [suffix.lower() for suffix in source.table.suffixes]
    if {".xls", ".xlsx", ".ods"} & set(suffixes[-1:]):
        raise UserError(f"{source} is a workbook. Save its sheet as CSV first.")
    if _PARQUET & set(suffixes[-1:]):
        with connect(files=True) as database:
            yield ParquetTable(database, source.table)
        return
    with source.text() as text:
        yield JsonTable(source, text) if _JSON & set(suffixes[-2:]) else DelimitedTable(source, text)


def as_text(value: Any) -> str:
    """A value as a file would hold it. A whole float loses its .0, and a list becomes JSON."""
    if isinstance(value, str | int):
        return str(value)
    if isinstance(value, float):
        # Past 2**53 a float skips whole numbers, and the exponent shows that it cannot be an id.
        text = f"{value:.16e}" if abs(value) > 2**53 else str(value).removesuffix(".0")
        return "" if text == "nan" else text
    if isinstance(value, dict):
        return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list | tuple | np.ndarray | set | frozenset):
        values = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        nested = [each if isinstance(each, list | tuple) else as_text(each) for each in values]
        return json.dumps(nested, default=str, ensure_ascii=False)
    if value is None or pd.isna(value) is True:
        return ""
    if isinstance(value, timedelta):
        return as_text(value.total_seconds())
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).removesuffix(".0")


def parse_literal(text: str) -> Any:
    """The value of JSON or of a Python literal, as Amazon's metadata is written. None if it is neither."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text.strip())
    return None


def listed(cell: str) -> list[str] | None:
    """The values of a cell that holds a list, nested or not. None for any other cell."""
    if re.fullmatch(
        rf"\[{_QUOTED}(\s+{_QUOTED})+\]", cell
    ):  # NumPy prints no commas; Python would join these
        return [text[1:-1] for text in re.findall(_QUOTED, cell)]
    value = parse_literal(cell) if cell.startswith(("[", "(")) else None
    if isinstance(value, list | tuple):
        return _flattened(value)
    if re.fullmatch(r"\[[^][]*\]|\{[^{}:]*\}", cell):  # as NumPy, Spark and PostgreSQL print them
        are_numbers = re.fullmatch(r"\[[\d\s]*\]", cell)
        return [each.strip(' "') for each in cell[1:-1].split(None if are_numbers else ",")]
    return None


def _flattened(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for each in value for text in _flattened(each)]
    return [as_text(value)]


class FrameTable:
    """The named levels of the index count as columns, after the others."""

    def __init__(self, frame: pd.DataFrame) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self.labels = [*frame.columns, *levels]
        self._columns = [column.array for _, column in frame.items()]
        self._columns += [frame.index.get_level_values(name).array for name in levels]
        self._length = len(frame)
        self.top = [*map(list, zip(*(_texts(column[:TOP_ROWS]) for column in self._columns), strict=True))]

    def batches(self, positions: list[int], layout: Layout) -> Iterator[list[list[str]]]:
        for start in range(0, self._length, BATCH_ROWS):
            yield [_texts(self._columns[position][start : start + BATCH_ROWS]) for position in positions]

    def type_of(self, position: int) -> str:
        """The name of the dtype of a column's values. That of a categorical column is its categories'."""
        column = self._columns[position]
        values = pd.Series(getattr(column, "categories", column)).dropna().infer_objects()
        return "uuid" if all(isinstance(value, UUID) for value in values) else str(values.dtype)


def _texts(column: Any) -> list[str]:
    if isinstance(column, pd.arrays.DatetimeArray):
        in_utc = (column.tz_convert(None) if column.tz else column).to_numpy()
        return np.where(column.isna(), "", np.datetime_as_string(in_utc)).tolist()
    if isinstance(column, pd.Categorical):  # `astype` would convert every category, for each batch
        column = column.remove_unused_categories()
    return [as_text(value) for value in column.astype(object)]


class ParquetTable:
    def __init__(self, database: duckdb.DuckDBPyConnection, path: Path) -> None:
        exact = literal(glob.escape(str(path.resolve(strict=True))))  # DuckDB takes a path for a pattern
        self._database, self._file = database, f"read_parquet({exact}, hive_partitioning=false)"
        columns = database.execute(f"DESCRIBE FROM {self._file}").fetchall()
        self.labels = [name for name, *_ in columns]
        self._cells = [
            f"coalesce({'to_json' if kind.endswith(']') else ''}(#{number})::VARCHAR, '')"
            for number, (_, kind, *_) in enumerate(columns, start=1)
        ]
        top = database.execute(f"SELECT {', '.join(self._cells)} FROM {self._file} LIMIT {TOP_ROWS}")
        self.top = [list(row) for row in top.fetchall()]

    def batches(self, positions: list[int], layout: Layout) -> Iterator[list[list[str]]]:
        cells = ", ".join(self._cells[position] for position in positions)
        rows = self._database.execute(f"SELECT {cells} FROM {self._file}")
        while batch := rows.fetchmany(BATCH_ROWS):
            yield [list(column) for column in zip(*batch, strict=True)]


class JsonTable:
    """An object on each line, or one array of objects."""

    def __init__(self, source: Source, text: IO[str]) -> None:
        records = _records(source, text)
        first = list(islice(records, _RECORDS_FOR_NAMES))
        if not first:
            raise NoRows(f"{source} is empty.")
        if len(first) == 1 and all(isinstance(value, dict) for value in first[0].values()):
            raise UserError(f"{source} holds an object for each column. Save it with orient='records'.")
        self._records = chain(first, records)
        self.labels = list(dict.fromkeys(chain.from_iterable(first)))
        self.top = [[as_text(record.get(name)) for name in self.labels] for record in first[:TOP_ROWS]]

    def batches(self, positions: list[int], layout: Layout) -> Iterator[list[list[str]]]:
        names = [self.labels[position] for position in positions]
        rows = ([as_text(record.get(name)) for name in names] for record in self._records)
        while batch := list(islice(rows, BATCH_ROWS)):
            yield [list(column) for column in zip(*batch, strict=True)]


def _records(source: Source, text: IO[str]) -> Iterator[dict[str, Any]]:
    first = next(filter(None, (line.lstrip("\ufeff").strip() for line in text)), "")
    if "\0" in first:
        raise source.not_text(" holds NUL characters, so it")
    if isinstance(parse_literal(first), dict):
        values: Iterator[Any] = map(parse_literal, chain([first], filter(str.strip, text)))
    else:
        values = _documents(source, f"{first}\n{text.read()}".strip())
    for number, record in enumerate(values, start=1):
        if not isinstance(record, dict):
            raise source.error(number, "it is not a JSON object")
        yield record


def _documents(source: Source, text: str) -> Iterator[Any]:
    """The members of an array, or objects that take several lines each."""
    decoder, start = json.JSONDecoder(), 0
    while following := re.compile(r"\S").search(text, start):
        try:
            value, start = decoder.raw_decode(text, following.start())
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source} is not valid JSON: {error}.") from error
        yield from value if isinstance(value, list) else [value]
