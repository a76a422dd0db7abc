"""How the text of a column becomes numbers and times."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.conversion.sql import connect, literal
from recbole_guesr.errors import UserError

Refuse = Callable[[NDArray, str], None]
"""Raises, naming the first cell that is marked and the problem. Does nothing if none is marked."""

UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_ISO_DATE = r"^\d{4}[/-]\d{1,2}[/-]\d"
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})\b"
# Dates without marks, which as numbers would have the wrong gaps, or the wrong order.
_BARE_YEAR_FIRST = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[ T]?([0-2]\d):?([0-5]\d):?([0-5]\d)?)?$"
_BARE_YEAR_LAST = r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)\b"
_NAMED_MONTH = [
    date + clock
    for date in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]
_DATE_ORDERS = {"dmy": (r"\3-\2-\1", "day first"), "mdy": (r"\3-\1-\2", "month first")}
_ROWS_PER_QUERY = 200_000


def as_array(cells: Iterable[str]) -> NDArray:
    """Cells without the spaces round them, in a third of the memory that Python's strings take."""
    try:
        return np.array([*map(str.strip, cells)], np.dtypes.StringDType())
    except UnicodeEncodeError as error:  # JSON can spell half of a surrogate pair
        raise UserError(f"{error.object[:60]!r} is not a number or a time.") from error


def mostly(pattern: str, cells: Any) -> bool:
    """Whether most of an even sample of the cells start with the pattern."""
    sample = cells[:: len(cells) // 1000 + 1]
    return 2 * sum(bool(re.match(pattern, cell)) for cell in sample) > len(sample)


def unit_of(times: NDArray) -> NDArray:
    """For each date from 1990 to 2039, its place in `UNITS`, counted from 1. For any other number, 0."""
    units = np.zeros(len(times), np.int8)
    for power in range(len(UNITS)):
        units[(times > 6.3e8 * 1000**power) & (times < 2.2e9 * 1000**power)] = power + 1
    return units


def join_times(columns: list[list[str]], date_format: str | None) -> list[str]:
    """One column from a date and a clock, or from a year, a month, a day and perhaps an hour and so on."""
    columns = [[cell.strip().removesuffix(".0") for cell in column] for column in columns]
    rows = zip(*columns, strict=True)
    if date_format and date_format not in _DATE_ORDERS:
        return [" ".join(parts) if all(parts) else "" for parts in rows]
    split = 3 if len(columns) > 2 and mostly(r"\d{1,4}$", columns[0]) else 1
    # A clock that is a number has lost its leading zeros.
    width = max(map(len, columns[-1])) if len(columns) == split + 1 else 2
    return [_joined(parts[:split], parts[split:], width + width % 2) if all(parts) else "" for parts in rows]


def _joined(date: Sequence[str], clock: Sequence[str], width: int) -> str:
    if all(part.isdecimal() for part in clock):
        clock = re.findall("..?", "".join(part.zfill(width) for part in clock).ljust(6, "0"))
    return f"{re.sub(r'[ T]00:00:00[.0]*$', '', '-'.join(date))} {':'.join(clock)}"


def read_numbers(cells: NDArray) -> NDArray:
    """Finite numbers, or NaN. A comma is a decimal mark, unless it may mark thousands."""
    try:
        numbers = cells.astype(np.float64)
    except ValueError:
        numbers = np.fromiter(map(_number, cells), np.float64, len(cells))
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) else cell.replace(",", "."))
    return np.nan


def read_times(cells: NDArray, date_format: str | None, refuse: Refuse) -> tuple[NDArray, str]:
    """The times, as int64 if all are whole, and how they were read. One reading must fit every cell.

    A number keeps its unit, and a date becomes seconds since 1970.
    """
    if date_format and date_format not in _DATE_ORDERS:
        times, how = _by_pattern(cells, date_format), f"dates like {date_format}"
    elif mostly(_BARE_YEAR_FIRST, cells):
        marked = rf"regexp_replace(cell, '{_BARE_YEAR_FIRST}', '\1-\2-\3 \4:\5:\6')"
        times, how = _select(cells, _iso_date(f"rtrim({marked}, ' :')")), "dates, year first"
    elif mostly(_BARE_YEAR_LAST, cells):
        times, how = _by_day_and_month(cells, _BARE_YEAR_LAST, date_format, refuse)
    elif re.match(_DAY_AND_MONTH, cells[0]):
        times, how = _by_day_and_month(cells, _DAY_AND_MONTH, date_format, refuse)
    elif re.match(r"(\d\d?[ -])?[A-Za-z]{3}.*\d{4}", cells[0]):
        times, how = _select(cells, f"epoch(try_strptime(cell, {_NAMED_MONTH}))"), "dates with a month's name"
    elif np.isnan(_number(cells[0])):
        times, how = _select(cells, _iso_date("cell")), "dates, year first"
    else:
        with suppress(ValueError, OverflowError):
            return cells.astype(np.int64), "numbers"  # a double would merge nanoseconds
        rounded = (np.strings.find(cells, "E+") > 0) & (np.strings.str_len(cells) <= len("1.70928E+12"))
        refuse(rounded, "was rounded by a spreadsheet. Export the times in full")
        times, how = read_numbers(cells), "numbers"
    refuse(
        np.isnan(times),
        f"is not a time (the column is read as {how}). Correct it, give a pattern such as "
        "--date_format='%d.%m.%y %H:%M', or choose other columns, as in --time_column=date+time",
    )
    are_whole = np.abs(times).max() < 2**63 and (times == times.round()).all()
    return (times.astype(np.int64) if are_whole else times), how


def date_order(how: str) -> str | None:
    """The `date_format` that says what `read_times` found out for itself; None if it needed none."""
    return next((name for name, (_, words) in _DATE_ORDERS.items() if how.endswith(words)), None)


def _select(cells: NDArray, expression: str) -> NDArray:
    """The value of SQL for each `cell`, with NaN for NULL."""
    values = np.empty(len(cells))
    with connect() as database:
        for start in range(0, len(cells), _ROWS_PER_QUERY):
            frame = pd.DataFrame(
                {"cell": cells[start : start + _ROWS_PER_QUERY].astype(object)}, dtype=object
            )
            chosen = database.from_df(frame).select(f"coalesce(({expression})::DOUBLE, 'nan') AS value")
            values[start : start + len(frame)] = chosen.fetchnumpy()["value"]
    return values


def _by_pattern(cells: NDArray, pattern: str) -> NDArray:
    try:
        return _select(cells, f"epoch(try_strptime(cell, {literal(pattern)}))")
    except duckdb.Error as error:
        raise UserError(f"--date_format={pattern} is not dmy, mdy or a pattern such as %d.%m.%y.") from error


def _iso_date(cell: str) -> str:
    """SQL for the seconds since 1970 of a date that starts with its year, or NULL."""
    twelve_hours = "['%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p']"
    joined_offset = rf"regexp_replace({cell}, ' ([+-]\d\d:?\d\d)$', '\1')"
    return (
        f"CASE WHEN NOT regexp_matches({cell}, '{_ISO_DATE}') THEN NULL "
        f"WHEN regexp_matches({cell}, '(?i) [ap]m$') THEN epoch(try_strptime({cell}, {twelve_hours})) "
        f"ELSE epoch_us(TRY_CAST({joined_offset} AS TIMESTAMPTZ)) / 1e6 END"
    )


def _by_day_and_month(cells: NDArray, pattern: str, order: str | None, refuse: Refuse) -> tuple[NDArray, str]:
    """Day or month first: the `order` given, or else whichever reads more of the column."""
    readings = [
        (_select(cells, _iso_date(f"regexp_replace(cell, '{pattern},?', '{groups}')")), f"dates, {how}")
        for name, (groups, how) in _DATE_ORDERS.items()
        if order in (None, name)
    ]
    unread = [np.isnan(times).sum() for times, _ in readings]
    if unread == [0, 0]:
        problem = "is ambiguous: day or month first? Give --date_format=dmy or --date_format=mdy"
        refuse(readings[0][0] != readings[1][0], problem)
    return readings[int(np.argmin(unread))]
