"""The items' titles and categories, from an item table or from the table of interactions."""

import re
import unicodedata
from collections import Counter

import numpy as np

from recbole_guesr.conversion.columns import Columns, distinct_pairs
from recbole_guesr.conversion.tables import listed
from recbole_guesr.data.interactions import Catalogue

# How common a mark must be, beside the commonest, to be the separator. Prose seldom holds a bar.
_SEPARATORS = {"|": 0.1, ";": 0.5, ",": 1.0}
_AGREEMENT = {"title": 0.5, "category": 0.99}


def describes_items(table: Columns, role: str) -> bool:
    """Whether an item's rows agree on this column, as they do not on a review's title or an event's kind."""
    column = table.cells[role]
    filled = ~column.rows_with([""])
    items, _, counts = distinct_pairs(table.cells["item"].at(filled), column.at(filled))
    agreeing = np.zeros(len(items), np.int64)
    np.maximum.at(agreeing, items, counts - 1)
    repeats = counts.sum() - len(np.unique(items))
    return bool(filled.any() and agreeing.sum() >= _AGREEMENT[role] * repeats)


def build_catalogue(ids: list[str], table: Columns, separator: str | None) -> tuple[Catalogue, str | None]:
    """The catalogue of these items, and the separator if their categories were split at one.

    An item with several rows gets their commonest title, and the categories of them all.
    """
    titles = _titles(table) if "title" in table.cells else {}
    categories, separator = _categories(table, separator) if "category" in table.cells else ({}, None)
    tuples = [tuple(categories.get(item, ())) for item in ids]
    return Catalogue(ids, [titles.get(item, "") for item in ids], tuples), separator


def _titles(table: Columns) -> dict[str, str]:
    items, column = table.cells["item"], table.cells["title"]
    item_codes, codes, counts = distinct_pairs(items, column)
    titles: dict[str, str] = {}
    for pair in np.argsort(-counts, kind="stable"):
        if title := _one_line(column.values[codes[pair]]):
            titles.setdefault(items.values[item_codes[pair]], title)
    return titles


def _categories(table: Columns, separator: str | None) -> tuple[dict[str, dict[str, None]], str | None]:
    items, column = table.cells["item"], table.cells["category"]
    lists = {cell: listed(cell) for cell in column.values if cell}
    plain = [cell for cell, values in lists.items() if values is None]
    separator = separator or _usual_separator(plain)
    lists |= {cell: _split(cell, separator) for cell in plain}
    tokens = [_tokens(lists.get(cell) or []) for cell in column.values]
    _, firsts = np.unique(items.codes.astype(np.int64) * len(tokens) + column.codes, return_index=True)
    categories: dict[str, dict[str, None]] = {}
    for row in np.sort(firsts):
        categories.setdefault(items.values[items.codes[row]], {}).update(tokens[column.codes[row]])
    return categories, separator if plain else None


def _usual_separator(cells: list[str]) -> str:
    counts = Counter(
        mark for cell in cells for mark in _SEPARATORS if mark in cell and len(_split(cell, mark)) > 1
    )
    commonest = max(counts.values(), default=0)
    return next(mark for mark, share in _SEPARATORS.items() if counts[mark] >= share * commonest)


def _split(cell: str, separator: str) -> list[str]:
    """The semicolon that ends &amp; divides nothing."""
    return re.findall(r"(?:&#?\w+;|[^;])+", cell) if separator == ";" else cell.split(separator)


def _tokens(values: list[str]) -> dict[str, None]:
    """Atomic files separate values by spaces, so a phrase is joined by underscores."""
    tokens = (_one_line(value.replace('"', " ")).replace(" ", "_").lstrip("'") for value in values)
    return dict.fromkeys(filter(None, tokens))


def _one_line(text: str) -> str:
    """Without control characters, and with each accent spelled one way."""
    words = re.sub("[\0-\x1f\ud800-\udfff]", " ", text).split()
    return unicodedata.normalize("NFC", " ".join(words))
