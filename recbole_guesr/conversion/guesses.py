"""Hold each guessed role against the values of its column.

A name or a position is only a guess at a role. Each function here yields the reasons to doubt one. A doubt
ends the reading, and naming the column with its flag settles it.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.conversion.columns import Columns, distinct_pairs
from recbole_guesr.conversion.roles import USUAL_NAMES, simplified
from recbole_guesr.conversion.times import as_array, mostly, read_numbers, unit_of
from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.errors import UserError

_DATE = r"(\d{4}[/-]\d\d?[/-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})([ T,].*)?$"
_CLOCK = r"\d\d?:\d\d(:[\d.]+)?$"
_AMAZON_ITEM, _AMAZON_USER = r"(B[0-9A-Z]{9}|\d{9}[\dX])$", r"A[0-9A-Z]{7,}$"
_YEAR_AND_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
_DATE_AND_CLOCK = r"[0-3]\d[0-3]\d(19|20)(\d\d){3,4}$"  # 12 or 14 digits, as no timestamp has
_JOIN = "--time_column=date+time joins a date and a clock"
_WITHOUT = {"rating": "--rating_column=none", "time": "--file_order", "category": "--category_column=none"}


def check_guesses(
    table: Columns, times: NDArray | None, ratings: NDArray | None, date_format: str | None
) -> None:
    """Of a table of interactions."""
    are_dates = times is not None and bool(np.median(times) > 1e8)
    _refuse(table, "item", _against_ids(table, "item", times, are_dates))
    _refuse(table, "user", _against_ids(table, "user", times, are_dates))
    if table.layout.names is None:
        _refuse(table, "item", _against_the_second_column(table, are_dates))
        _refuse(table, "user", _against_the_first_column(table, are_dates))
    if ratings is not None:
        _refuse(table, "rating", _against_ratings(table, ratings, times))
    if times is not None:
        _refuse(table, "time", _against_times(table, times, date_format))


def check_categories(table: Columns, catalogue: Catalogue) -> None:
    """Of an item table. Categories that no two items share are more likely titles."""
    tokens = [token for categories in catalogue.categories for token in categories]
    if table.layout.names is None and len(tokens) >= 20 and len(set(tokens)) > 0.9 * len(tokens):
        _refuse(table, "category", iter(["items do not share its values. For titles, give --title_column"]))


def check_first_row(table: Columns) -> None:
    """A header of unknown names, or one that numbers its columns as pandas and R do, would pass for a row."""
    first, ids = table.top[0], [table.cells["user"], table.cells["item"]]
    user_once, item_once = ((column.codes == column.codes[0]).sum() == 1 for column in ids)
    stem = first[0].rstrip("01")
    is_numbered = any(all(cell == f"{stem}{n}" for n, cell in enumerate(first, start)) for start in (0, 1))
    are_names = not re.search(r"\d", "".join(first)) or any(
        cell[:1].isalpha() and _all(r"\d+", below) for cell, *below in zip(*table.top, strict=True)
    )
    if len(table.rows) > 1 and user_once and (is_numbered or (item_once and are_names)):
        raise UserError(
            f"{table.source}: its first row, {', '.join(first)[:80]}, may be a header. "
            "Give --header or --no_header."
        )


def _refuse(table: Columns, role: str, reasons: Iterator[str]) -> None:
    if role not in table.layout.given and (reason := next(reasons, None)):
        without = f" {_WITHOUT[role]} does without one." if role in _WITHOUT else ""
        raise UserError(
            f"{table.source}: the {role} was taken from {table.layout.label(role)}, such as "
            f"{table.cell(role, 0)[:40]!r}, but {reason}. Name the right column with --{role}_column, "
            f"or this one to confirm it.{without}"
        )


def _against_ids(table: Columns, role: str, times: NDArray | None, are_dates: bool) -> Iterator[str]:
    ids, has_header = table.cells[role].values, table.layout.names is not None
    if mostly(f"{_DATE}|{_CLOCK}", ids):
        yield "it holds dates or times"
    # Product codes can look the same, but they recur, and the times are then dates or positions.
    may_be_swapped = not has_header or (times is not None and times.min() > 1)
    seldom_recur = len(ids) > 0.3 * len(table.rows)
    if may_be_swapped and seldom_recur and not are_dates and _are_timestamps(ids):
        yield "it seems to hold timestamps"
    if (role == "item" or not has_header) and _are_several(ids):
        yield "its cells hold several ids. That takes --sequences, or another --separator"
    if (twins := table.cells[role].rows_with(each[:-2] for each in ids if each.endswith(".0"))).any():
        twin = table.cell(role, int(twins.argmax()))
        yield f"it holds both {twin} and {twin}.0, which would be two {role}s"
    if not has_header and _all(r"-?\d+([.,]\d+)?", ids) and not _all(r"-?\d+", ids):
        yield "it holds fractions"


def _are_timestamps(ids: list[str]) -> bool:
    if _all(rf"{_YEAR_AND_MONTH}[0-3]\d(\d{{4}}|\d{{6}})?", ids):
        return True
    return _all(r"[1-9]\d{8}(\d(\d{3})*)?", ids) and bool(unit_of(read_numbers(as_array(ids))).all())


def _are_several(ids: list[str]) -> bool:
    """Numbers in a row, a list, or words whose count varies, as that of a composite key does not."""
    counts = {len(re.findall("[,;|]", each)) for each in ids[:1000]}
    is_list = mostly(r"\w*\d([ ,;|]+\w*\d)+$|[{[].*,.*[]}]$", ids)
    return is_list or (mostly(r".+[,;|]", ids) and len(counts) > 1)


def _against_the_second_column(table: Columns, are_dates: bool) -> Iterator[str]:
    if table.layout.width > 4 and not are_dates:
        yield "many cells follow it, and no date. For a user and then all their items, give --sequences"


def _against_the_first_column(table: Columns, are_dates: bool) -> Iterator[str]:
    users = table.cells["user"].values
    if table.layout.open_ended and len(users) < len(np.unique(table.rows)):
        yield "several sequences start with the same value, as if it were an item"
    if table.layout.width > 2 and not are_dates and len(users) == len(table.rows) > 2:
        yield "no two rows share a value. For a user and then all their items, give --sequences"
    if mostly(_AMAZON_ITEM, users) and mostly(_AMAZON_USER, table.cells["item"].values):
        yield "it holds Amazon's product codes. Such files take --user_column=2 --item_column=1"


def _against_ratings(table: Columns, ratings: NDArray, times: NDArray | None) -> Iterator[str]:
    largest, by_position = np.abs(ratings).max(), table.layout.names is None
    if by_position and times is not None and times.max() <= 10 < largest < 1e7:
        yield "it seems to have changed places with the time"
    if largest >= 1e7 or (by_position and np.median(ratings) > 1_000):
        yield f"it reaches {largest:,.0f}, as a time or an id does"


def _against_times(table: Columns, times: NDArray, date_format: str | None) -> Iterator[str]:
    layout, users, name = table.layout, table.cells["user"], simplified(table.layout.label("time"))
    if times.min() == times.max() and not layout.continues:
        _, firsts = np.unique(table.rows, return_index=True)  # the items of one sequence share its time
        pairs, _, _ = distinct_pairs(*(table.cells[role].at(firsts) for role in ("user", "item")))
        if len(pairs) > len(users.values):
            yield "it is the same in every row, and so gives no order"
    for position in table.unused():
        other, cells = simplified(layout.name(position)), [row[position] for row in table.top]
        may_be_clock = layout.names is None or name.endswith("time")
        is_date = other in (*USUAL_NAMES["time"], "day") or (may_be_clock and mostly(_DATE, cells))
        if is_date and any(cells) and times.max() < 240_000:
            yield f"the date seems to be in {layout.name(position)}. {_JOIN}"
        if other in (name.replace("date", "time"), "hour") and any(cells) and not (times % 86_400).any():
            yield f"the time of day seems to be in {layout.name(position)}. {_JOIN}"
    if date_format and "%" in date_format:
        return
    is_short_date = "date" in name and mostly(r"[0-3]\d{5}$|\d\d?\.(\d\d){1,2}$", table.times)
    if mostly(_DATE_AND_CLOCK, table.times) or (is_short_date and not _all(_YEAR_AND_MONTH, table.times)):
        yield "it may hold dates, which take a pattern such as --date_format=%d%m%y"
    # Positions in a sequence do not repeat within a user.
    if (
        layout.names is None
        and times.max() <= 10
        and len(np.unique(users.codes * 100.0 + times)) < len(times)
    ):
        yield "it holds a few small numbers, as a rating does"


def _all(pattern: str, cells: Iterable[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, cells))
