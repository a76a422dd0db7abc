"""Refuse cells that cannot be what was meant, whoever chose their column."""

import re
import shlex
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.conversion.columns import Columns, distinct_pairs
from recbole_guesr.conversion.roles import simplified
from recbole_guesr.conversion.times import UNITS, unit_of
from recbole_guesr.data.atomic import MAX_TOKEN_LENGTH

_FAULTY_IDS = {
    r"(?s).*[\t\r\n\0].*": "holds a tab, a line break or NUL, which an id cannot. Remove it",
    rf".{{{MAX_TOKEN_LENGTH}}}.+": f"is longer than {MAX_TOKEN_LENGTH:,} characters",
    r"""\[\s*([-\d.,\s]*|["'[].*["'\]]\s*)\]""": "is a list. Give --sequences if a row holds several items",
    r"\d([.,]\d+)?[eE]\+\d\d": "lost digits as a number. Export the ids as text",
}
_NULL = r"(?i)na|#?n/a|<na>|nan|null|\(null\)|none|nil|\\n|undefined|\(not set\)|-|\?|-1"
_STAND_INS = {"user": _NULL + "|unknown|anonymous|guest|0", "item": _NULL}


def check_cells(table: Columns) -> None:
    """The ids and the categories must be sound text."""
    not_text = re.compile("[\ud800-\udfff]" if table.source.encoding else "[\ud800-\udfff\ufffd]")
    for role in ("user", "item", "category"):
        if (column := table.cells.get(role)) and not_text.search("".join(column.values)):
            broken = column.rows_with(filter(not_text.search, column.values))
            raise table.source.not_text(f" row {table.rows[broken.argmax()]}")
    for role in ("user", "item"):
        if column := table.cells.get(role):
            for pattern, problem in _FAULTY_IDS.items():
                table.refuse(
                    role, column.rows_with(filter(re.compile(pattern).fullmatch, column.values)), problem
                )


def check_units(table: Columns, times: NDArray) -> None:
    units = unit_of(times)
    others, *counts = np.bincount(units, minlength=2)
    # A counter that runs through several units has most of its values between them.
    if others <= max(counts):
        usual = int(np.argmax(counts))
        problem = f"is in another unit than the rest, which are {UNITS[usual]}. Give all in one unit"
        table.refuse("time", (units > 0) & (units != usual + 1), problem)


def check_stand_ins(table: Columns, role: str, accepted: Container[str] = ()) -> None:
    """One user may be called NA. But far more rows or sessions than anyone has are those of many.

    The `accepted` ids have passed this check on a longer table.
    """
    ids, label = table.cells[role], table.layout.label(role)
    label = label if label.isidentifier() else simplified(label)
    stand_ins = filter(re.compile(_STAND_INS[role]).fullmatch, ids.values)
    suspects = [ids.values.index(each) for each in stand_ins if each not in accepted]
    if not suspects:
        return
    sizes, unit, least, advice = np.bincount(ids.codes), "rows", 5, "Leave"
    if role == "user" and "session" in table.cells:
        sizes, unit, least = np.bincount(distinct_pairs(ids, table.cells["session"])[0]), "sessions", 2
        advice = f"Give --user_column={shlex.quote(table.layout.label('session'))}, or leave"
    others = np.delete(sizes, suspects) if len(sizes) > len(suspects) else np.ones(1)
    for code in suspects:
        limit = min(2 * others.max(), 50 * np.median(others))
        if ids.values[code] == "0":  # users who are numbered by their activity start with a large 0
            limit = np.inf if role in table.layout.given else 20 * others.max()
        if sizes[code] > max(limit, least):
            table.refuse(
                role,
                ids.codes == code,
                f"has {sizes[code]:,} {unit}, so it seems to stand for every unknown {role}. "
                f'''{advice} those rows out with --where="{label} != '{ids.values[code]}'"''',
            )
