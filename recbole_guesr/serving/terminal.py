"""Lists as a table for a person, as wide as their terminal."""

import unicodedata
from collections.abc import Iterable
from typing import TextIO

import pandas as pd

from recbole_guesr.cells import terminal_safe
from recbole_guesr.serving.ids import shown

_TEXTS, _NUMBERS = ("title", "categories", "because"), ("rank", "score")
_GAP, _CUT = "  ", "..."
_NARROWEST = 18


def print_tables(tables: Iterable[pd.DataFrame], file: TextIO, width: int) -> None:
    for number, table in enumerate(tables):
        text = "\n" * bool(number) + "".join(f"{line}\n" for line in _lines(table, width))
        file.write(text.encode(file.encoding, "replace").decode(file.encoding))
        file.flush()


def _lines(table: pd.DataFrame, width: int) -> Iterable[str]:
    """Ids are never cut. Texts share a line only where they fit whole, and the later ones go below it."""
    columns = {name: cells for name in table if any(cells := _cells(table[name])) or name not in _TEXTS}
    widths = {name: max(map(width_of, {name, *cells})) for name, cells in columns.items()}
    texts = [name for name in _TEXTS if name in columns]
    room = width - sum(widths[name] + len(_GAP) for name in columns if name not in texts) + len(_GAP)
    below: list[str] = []
    while len(texts) > 1 and sum(widths[name] + len(_GAP) for name in texts) > room:
        below.insert(0, texts.pop())
    if texts and widths[texts[0]] + len(_GAP) > room:
        widths[texts[0]] = room - len(_GAP)
        if widths[texts[0]] < _NARROWEST:
            below.insert(0, texts.pop())
    beside = {name: widths[name] for name in columns if name not in below}
    yield _line({name: name for name in beside}, beside)
    for number, cells in enumerate(zip(*columns.values(), strict=True)):
        row = dict(zip(columns, cells, strict=True))
        if number and row["rank"] == "1":
            yield ""
        yield _line(row, beside)
        yield from (_cut(f"    {name}: {row[name]}", width) for name in below if row[name])


def _cells(column: pd.Series) -> list[str]:
    if column.name == "score":
        return [f"{score:.3f}" for score in column.tolist()]
    as_text = ", ".join if column.name == "categories" else shown
    return [terminal_safe(as_text(value)) for value in column.tolist()]


def _line(row: dict[str, str], widths: dict[str, int]) -> str:
    cells = []
    for name, width in widths.items():
        text = _cut(row[name], width)
        padding = " " * (width - width_of(text))
        cells.append(padding + text if name in _NUMBERS else text + padding)
    return _GAP.join(cells).rstrip()


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    room, end = width - len(_CUT), 0
    while (room := room - width_of(text[end])) >= 0:
        end += 1
    return text[:end] + _CUT


def width_of(text: str) -> int:
    """In a terminal's cells: a Chinese character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    visible = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in visible)
