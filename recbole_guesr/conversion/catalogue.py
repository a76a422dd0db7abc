"""The items' titles and categories, from an item table or from the table of interactions."""

import re
from collections import Counter

import numpy as np

from recbole_guesr.conversion.checks import distinct_pairs
from recbole_guesr.conversion.columns import Columns
from recbole_guesr.conversion.tables import listed
from recbole_guesr.data.interactions import Catalogue

# How common a mark must be, beside the commonest, to be the separator. Prose seldom holds a bar.
_SEPARATORS = {"|": 0.1, ";": 0.5, ",": 1.0}


def describes_items(table: Columns, role: str) -> bool:
    """Whether an item's rows mostly agree on this column, as they do not on the title of a review."""
    column = table.cells[role]
    items, values, counts = distinct_pairs(table.cells["item"], column)
    filled = (values > 0) | (column.values[0] != "")
    repeats = counts[filled].sum() - len(np.unique(items[filled]))
    return filled.any() and 2 * (counts[filled] - 1).sum() >= repeats


def build_catalogue(ids: list[str], table: Columns, separator: str | None) -> tuple[Catalogue, str | None]:
    """The items in `ids` and then the table's others, and the separator if categories were split at one.

    An item with several rows gets their commonest title, and the categories of them all.
    """
    items = table.cells["item"]
    titles: dict[str, str] = {}
    categories: dict[str, dict[str, None]] = {}
    if "title" in table.layout.columns:
        column = table.cells["title"]
        item_codes, codes, counts = distinct_pairs(items, column)
        for pair in np.argsort(-counts, kind="stable"):
            if title := _one_line(column.values[codes[pair]]):
                titles.setdefault(items.values[item_codes[pair]], title)
    lists = []
    if "category" in table.layout.columns:
        column = table.cells["category"]
        lists = [listed(cell) if cell else [] for cell in column.values]
        separator = separator or _usual_separator(
            [cell for cell, each in zip(column.values, lists, strict=True) if each is None]
        )
        tokens = [
            _tokens(_split(cell, separator) if values is None else values)
            for cell, values in zip(column.values, lists, strict=True)
        ]
        _, firsts = np.unique(items.codes.astype(np.int64) * len(tokens) + column.codes, return_index=True)
        for row in np.sort(firsts):
            categories.setdefault(items.values[items.codes[row]], {}).update(tokens[column.codes[row]])
    ids = ids + sorted(set(items.values).difference(ids))
    catalogue = Catalogue(
        ids, [titles.get(item, "") for item in ids], [tuple(categories.get(item, ())) for item in ids]
    )
    return catalogue, separator if None in lists else None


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
    return " ".join(text.replace("\0", " ").split()).encode(errors="replace").decode()
