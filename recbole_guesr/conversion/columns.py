"""The columns that `convert` uses, loaded into DuckDB, and how their text becomes numbers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from recbole_guesr.conversion.roles import Layout, Role, find_layout
from recbole_guesr.conversion.tables import Source, literal, open_table, trimmed
from recbole_guesr.errors import UserError

_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})\b"
_ISO_DATE = r"^\d{4}[/-]\d{1,2}[/-]\d"
_DATE_ORDERS = {"dmy": (r"\3-\2-\1", "day first"), "mdy": (r"\3-\1-\2", "month first")}


@dataclass(frozen=True)
class Columns:
    """`view` has a text column for each role, NULL where a cell is empty, and each `row` number."""

    database: duckdb.DuckDBPyConnection
    source: Source
    layout: Layout
    view: str

    def select(self, what: str, where: str = "true", rest: str = "") -> list[Any]:
        return self.database.execute(f"SELECT {what} FROM {self.view} WHERE {where} {rest}").fetchall()

    def first(self, role: str, where: str = "true") -> tuple[int, str | None] | None:
        """The number and cell of the first row that meets the condition."""
        return next(iter(self.select(f'row, "{role}"', where, "LIMIT 1")), None)

    def refuse(self, role: str, where: str, problem: str) -> None:
        if found := self.first(role, where):
            raise self.error(*found, role, problem)

    def error(self, row: int, cell: str | None, role: str, problem: str) -> UserError:
        label = self.layout.label(role) if role in self.layout.columns else "the cell"
        return UserError(f"{self.source.path} row {row}: {label} {(cell or '')[:60]!r} {problem}.")


def load_columns(
    database: duckdb.DuckDBPyConnection, source: Source, roles: dict[str, Role], scratch: Path
) -> Columns:
    """Read the file once, keeping the columns that play `roles`. Blank rows are dropped."""
    with source.explaining_errors():
        table = open_table(database, source, scratch)
        rows = table.top_rows(database)
        try:
            layout = find_layout(rows, table.names, roles, source.flag("separator"))
        except UserError as error:
            if "\ufffd" in str(error):
                raise source.not_text() from error
            raise UserError(f"{source.path}: {error}") from error
        cells = {role: table.cells[position] for role, position in layout.columns.items()}
        cells["stray"] = f"concat({', '.join(table.cells[layout.width :]) or 'NULL'})"
        chosen = ", ".join(f'{trimmed(cell)} AS "{role}"' for role, cell in cells.items())
        name = f"{source.prefix}cells"
        database.execute(f"CREATE TABLE {name} AS SELECT {chosen} FROM {table.query}").fetchall()
    filled = " OR ".join(f'"{role}" IS NOT NULL' for role in cells)
    view = f"(SELECT rowid + 1 AS row, * FROM {name} WHERE rowid >= {layout.skipped} AND ({filled}))"
    columns = Columns(database, source, layout, view)
    _check_cells(columns)
    return columns


def _check_cells(columns: Columns) -> None:
    columns.refuse(
        "stray",
        "stray IS NOT NULL",
        f"lies beyond the table's {columns.layout.width} columns. Put quotes around cells that hold the "
        f"separator, or name it with {columns.source.flag('separator')}",
    )
    for role in () if columns.source.encoding else columns.layout.columns:
        if found := columns.first(role, f"""contains("{role}", '\ufffd')"""):
            raise columns.source.not_text(f" row {found[0]}")


def number(cell: str) -> str:
    """SQL for a finite number, or NULL. A comma is a decimal mark, unless it may mark thousands."""
    pointed = (
        rf"CASE WHEN NOT contains({cell}, ',') THEN {cell} "
        rf"WHEN NOT regexp_matches({cell}, '^-?[1-9]\d{{0,2}},\d{{3}}$') THEN replace({cell}, ',', '.') END"
    )
    return f"CASE WHEN isfinite(TRY_CAST({pointed} AS DOUBLE)) THEN TRY_CAST({pointed} AS DOUBLE) END"


def read_times(columns: Columns, date_format: str | None) -> tuple[str, str]:
    """SQL for each row's time as the text of a number, and how it was read. One reading must fit all rows."""
    [(sample, is_number)] = columns.select(f"time, {number('time')} IS NOT NULL", rest="LIMIT 1")
    if date_format and date_format not in _DATE_ORDERS:
        reading, how = _by_pattern(columns, date_format), f"dates like {date_format}"
    elif is_number:
        reading, how = number("time"), "numbers"
    elif re.match(_DAY_AND_MONTH, sample or ""):
        order = date_format or _date_order(columns)
        reading, how = _in_order(order), f"dates, {_DATE_ORDERS[order][1]}"
    else:
        reading, how = _iso_date("time"), "dates, year first"
    columns.refuse(
        "time",
        f"({reading}) IS NULL",
        f"is not a time (the column is read as {how}). Correct it, give a pattern such as "
        "--date_format='%d %b %Y', or choose other columns, as in --time_column=date+time",
    )
    text = rf"regexp_replace(({reading})::VARCHAR, '\.0$', '')"
    # A double would merge nanoseconds.
    whole = rf"CASE WHEN regexp_matches(time, '^[1-9]\d{{0,18}}$') THEN time ELSE {text} END"
    return (whole if how == "numbers" else text), how


def _by_pattern(columns: Columns, pattern: str) -> str:
    reading = f"epoch(try_strptime(time, {literal(pattern)}))"
    try:
        columns.select(reading, rest="LIMIT 1")
    except duckdb.Error as error:
        raise UserError(f"--date_format={pattern} is not dmy, mdy or a pattern such as %d.%m.%y.") from error
    return reading


def _iso_date(cell: str) -> str:
    """SQL for the seconds since 1970 of a date that starts with its year, or NULL."""
    twelve_hours = "['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p']"
    joined_offset = rf"regexp_replace({cell}, ' ([+-]\d\d:?\d\d)$', '\1')"
    return (
        f"CASE WHEN NOT regexp_matches({cell}, '{_ISO_DATE}') THEN NULL "
        f"WHEN regexp_matches({cell}, '(?i) [ap]m$') THEN epoch(try_strptime({cell}, {twelve_hours})) "
        f"ELSE epoch_us(TRY_CAST({joined_offset} AS TIMESTAMPTZ)) / 1e6 END"
    )


def _in_order(order: str) -> str:
    return _iso_date(f"regexp_replace(time, '{_DAY_AND_MONTH},?', '{_DATE_ORDERS[order][0]}')")


def _date_order(columns: Columns) -> str:
    """Day or month first, whichever reads more of the column."""
    day_first, month_first = _in_order("dmy"), _in_order("mdy")
    [(by_day, by_month)] = columns.select(f"count({day_first}), count({month_first})")
    if by_day == by_month:
        columns.refuse(
            "time",
            f"({day_first}) != ({month_first})",
            "is ambiguous: day or month first? Give --date_format=dmy or --date_format=mdy",
        )
    return "dmy" if by_day >= by_month else "mdy"
