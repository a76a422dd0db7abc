"""Hold each role against the values of its column.

A name or a position is only a guess at a role. Where the values speak against it, the table is refused, and
naming the column with its flag settles the doubt. A fault in the values themselves is refused either way.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.conversion.columns import Column, Columns
from recbole_guesr.conversion.roles import USUAL_NAMES, simplified
from recbole_guesr.conversion.tables import listed
from recbole_guesr.conversion.times import as_array, read_numbers
from recbole_guesr.errors import UserError

MAX_ID_LENGTH = 1_000
_DATE = r"(\d{4}[/-]\d\d?[/-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})([ T,].*)?"
_CLOCK = r"\d\d?:\d\d(:[\d.]+)?"
_NOBODY = r"(?i)na|n/a|#n/a|<na>|nan|null|none|nil|\\n|undefined|unknown|anonymous|guest|\(not set\)|-|\?|-1"
_AMAZON_ITEM, _AMAZON_USER = r"B[0-9A-Z]{9}|\d{9}[\dX]", r"A[0-9A-Z]{7,}"
_SECONDS_1990, _SECONDS_2040 = 6.3e8, 2.2e9


def check_cells(table: Columns) -> None:
    """Refuse an id or a category that cannot be the one that was meant."""
    for role, column in table.cells.items():
        broken = column.rows_where(
            re.compile("[\ud800-\udfff]" if table.source.encoding else "[\ud800-\udfff\ufffd]").search
        )
        if broken.any() and role in ("user", "item", "category") and role in table.layout.columns:
            raise table.source.not_text(f" row {table.rows[broken.argmax()]}")
    faults: dict[str, Callable[[str], Any]] = {
        "holds a tab, a line break or NUL, which an id cannot. Remove it": re.compile(r"[\t\r\n\0]").search,
        "is a list. Give --sequences if a row holds several items": lambda cell: listed(cell) is not None,
        f"is longer than {MAX_ID_LENGTH:,} characters": lambda cell: len(cell) > MAX_ID_LENGTH,
        "has lost digits by being stored as a number. Export the ids as text": re.compile(
            r"\d([.,]\d+)?[eE]\+\d\d"
        ).fullmatch,
    }
    for role in ("user", "item"):
        for problem, test in faults.items() if role in table.cells else ():
            table.refuse(role, table.cells[role].rows_where(test), problem)


def check_roles(table: Columns, times: NDArray | None, ratings: NDArray | None) -> None:
    """Refuse a table of interactions whose values do not fit the roles that its columns were given."""
    doubts = {role: _doubts_of_ids(table, role, times) for role in ("user", "item")}
    if ratings is not None:
        doubts["rating"] = _doubts_of_ratings(ratings)
    if times is not None:
        doubts["time"] = _doubts_of_times(table, times)
    for role, reasons in doubts.items():
        if role not in table.layout.given and (reason := next(reasons, None)):
            other = {"rating": " --rating_column=none reads none.", "time": " --file_order reads none."}
            raise UserError(
                f"{table.source}: {table.layout.label(role)}, such as {table.cell(role, 0)[:40]!r}, was taken "
                f"for the {role}, but {reason}. Name the right column with --{role}_column, or this one "
                f"to confirm it.{other.get(role, '')}"
            )
    _refuse_nobody(table)
    if times is not None:
        _refuse_mixed_units(table, times)


def check_first_row(table: Columns) -> None:
    """With no number to tell them apart, a header of unknown names would pass for a row."""
    ids = [table.cells["user"], table.cells["item"]]
    are_alone = all((column.codes == column.codes[0]).sum() == 1 for column in ids)
    if are_alone and len(table.rows) > 1 and not re.search(r"\d", "".join(table.top[0])):
        raise UserError(
            f"{table.source}: its first row, {', '.join(table.top[0])[:80]}, may be a header. "
            "Give --header or --no_header."
        )


def _doubts_of_ids(table: Columns, role: str, times: NDArray | None) -> Iterator[str]:
    ids = table.cells[role].values
    if _all_match(f"{_DATE}|{_CLOCK}", ids):
        yield "it holds dates or times"
    if 2 * sum(bool(re.fullmatch(r"\w*\d(\s*[ ,;|]\s*\w*\d)+", each)) for each in ids[:1000]) > len(
        ids[:1000]
    ) and (role == "item" or table.layout.names is None):
        yield "its cells hold several ids, for which there is --sequences"
    if twins := {each[:-2] for each in ids if each.endswith(".0")}.intersection(ids):
        yield f"it holds both {min(twins)} and {min(twins)}.0, which would be two {role}s"
    if table.layout.names is not None:
        return
    has_real_times = times is not None and np.median(times) > 1e8
    if _all_match(r"[1-9]\d{8,18}", ids) and not has_real_times and _unit(read_numbers(as_array(ids))).all():
        yield "it holds what look like timestamps"
    if _all_match(r"-?\d+([.,]\d+)?", ids) and not _all_match(r"-?\d+", ids):
        yield "it holds fractions"
    if role == "item" and table.layout.width > 4 and not has_real_times:
        yield "more cells follow it, and none is a date. For a user and then all their items, give --sequences"
    if role == "user" and len(ids) == len(table.rows) >= 20:
        yield "no two rows share a value"
    if (
        role == "user"
        and _all_match(_AMAZON_ITEM, ids)
        and _all_match(_AMAZON_USER, table.cells["item"].values)
    ):
        yield "it holds Amazon's product codes, as in its files that need --user_column=2 --item_column=1"


def _doubts_of_ratings(ratings: NDArray) -> Iterator[str]:
    if np.abs(ratings).max() >= 1e7:
        yield f"it reaches {np.abs(ratings).max():,.0f}, as a time or an id does"


def _doubts_of_times(table: Columns, times: NDArray) -> Iterator[str]:
    layout, users = table.layout, table.cells["user"]
    if times.min() == times.max() and len(distinct_pairs(users, table.cells["item"])[0]) > len(users.values):
        yield "it is the same in every row, and so gives no order"
    if np.median(times) > 1e8:
        return
    label = layout.label("time")
    for position in table.unused():
        cells = ["".join(row[position : position + 1]) for row in table.top]
        is_named = simplified(layout.name(position)) in (*USUAL_NAMES["time"], "day")
        is_dated = _all_match(_DATE, cells) and (layout.names is None or simplified(label) == "time")
        if (is_dated or (is_named and simplified(label) == "time")) and times.max() < 240_000:
            other = layout.name(position) if layout.names else position + 1
            yield f"the date seems to be in {layout.name(position)}. --time_column={other}+time joins a date and a clock"
    if (
        "date" in simplified(label)
        and _all_match(r"(?!(19|20)\d\d(0[1-9]|1[0-2]))\d{6}|[1-9](0[1-9]|1[0-2])\d\d", table.times)
        and times.max() > 99_999
    ):
        yield "it may hold dates, which need a pattern such as --date_format=%d%m%y"
    # Positions in a sequence do not repeat within a user.
    if (
        layout.names is None
        and times.max() <= 10
        and len(np.unique(users.codes * 100.0 + times)) < len(times)
    ):
        yield "it holds a few small numbers, as a rating does"


def _all_match(pattern: str, cells: Any) -> bool:
    return all(map(re.compile(pattern).fullmatch, cells))


def _unit(times: NDArray) -> NDArray:
    """1 for a recent date in seconds, 2 in milliseconds, and so on to nanoseconds. 0 for any other number."""
    units = np.zeros(len(times), np.int8)
    for power in range(4):
        units[(times > _SECONDS_1990 * 1000**power) & (times < _SECONDS_2040 * 1000**power)] = power + 1
    return units


def _refuse_mixed_units(table: Columns, times: NDArray) -> None:
    units = _unit(times)
    counts = np.bincount(units, minlength=2)
    # A counter that runs through several units has most of its values between them.
    if counts[0] <= counts[1:].max():
        usual = counts[1:].argmax()
        name = ("seconds", "milliseconds", "microseconds", "nanoseconds")[usual]
        table.refuse(
            "time",
            (units > 0) & (units != usual + 1),
            f"is in another unit than the rest, which are {name}. Give all in one unit",
        )


def _refuse_nobody(table: Columns) -> None:
    """One user may be called NA. Far more rows or sessions than anyone has are those of many visitors."""
    users, sessions = table.cells["user"], table.cells.get("session")
    suspects = [code for code, user in enumerate(users.values) if re.fullmatch(_NOBODY, user) or user == "0"]
    if not suspects:
        return
    sizes = np.bincount(users.codes if sessions is None else distinct_pairs(users, sessions)[0])
    others = np.delete(sizes, suspects)
    largest, typical = (others.max(), np.median(others)) if len(others) else (2, 2)
    for code in suspects:
        user, label = users.values[code], table.layout.label("user")
        # Users who are numbered by their activity start with a large 0.
        limit = (
            min(2 * largest, 50 * typical)
            if user != "0"
            else np.inf
            if "user" in table.layout.given
            else 20 * largest
        )
        if sizes[code] > max(limit, 5 if sessions is None else 2):
            by_session = (
                f"Give --user_column={table.layout.label('session')}, or leave" if sessions else "Leave"
            )
            table.refuse(
                "user",
                users.codes == code,
                f"has {sizes[code]:,} {'sessions' if sessions else 'rows'}, so it seems to stand for every unknown "
                f"""visitor. {by_session} them out with --where="{simplified(label)} != '{user}'\"""",
            )


def distinct_pairs(first: Column, second: Column) -> tuple[NDArray, NDArray, NDArray]:
    """The two codes of each pair that shares a row, and the number of its rows."""
    keys, counts = np.unique(
        first.codes.astype(np.int64) * len(second.values) + second.codes, return_counts=True
    )
    return *np.divmod(keys, len(second.values)), counts
