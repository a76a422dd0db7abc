"""The categories in a cell of a user's item table, as tokens of an atomic file."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_SEPARATORS = "|;,"


def usual_separator(cells: Iterable[str]) -> str:
    """The first of | ; and , that any cell holds."""
    present = {mark for cell in cells for mark in _SEPARATORS if mark in cell}
    return next((mark for mark in _SEPARATORS if mark in present), _SEPARATORS[0])


def category_tokens(cell: str, separator: str) -> list[str]:
    """The values in `Sci-Fi|Film Noir` or in a JSON or Python list, nested or not.

    Atomic files separate values by spaces, so a phrase is joined by underscores.
    """
    listed = _as_list(cell) if cell.startswith("[") else None
    values = cell.split(separator) if listed is None else _flattened(listed)
    tokens = ("_".join(value.replace('"', " ").replace("\0", " ").split()).lstrip("'") for value in values)
    return [token for token in tokens if token]


def _as_list(cell: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(cell)
    return None


def _flattened(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for each in value for text in _flattened(each)]
    return [] if value is None else [str(value)]
