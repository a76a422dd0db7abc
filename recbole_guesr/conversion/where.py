"""`--where`: a condition in SQL over a table's columns."""

import re

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.conversion.opening import Source, reason_of
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.roles import Layout, position_of
from recbole_guesr.conversion.sql import connect
from recbole_guesr.conversion.times import as_array, read_numbers, read_times, unit_of
from recbole_guesr.errors import UserError

# A string, a quoted name, or a word that is neither a function nor the type of what stands beside it.
_TOKEN = r"""'(?:[^']|'')*'|"((?:[^"]|"")+)"|`([^`]+)`|(?<![\w:])([^\W\d]\w*)\b(?!\s*['(])"""
_ORDER = r"(?:<=|>=|<(?!>)|(?<!<)>|(?:not\s+)?between)"
_EQUALS = r"(?:==?|!=|<>|(?:not\s+)?in\s*\()"
# What stands before a column, or after it, says whether its text is compared as a date or as a number.
_CONTEXTS = {
    "date": (
        rf"(?:'\d{{4}}-[^']*'\s*{_ORDER}|\b(?:year|month|day|hour)\s*\()\s*$",
        rf"\s*(?:{_ORDER}|{_EQUALS})\s*(?:date|timestamp)?\s*'\d{{4}}-\d\d?-\d\d?[ T']",
    ),
    "number": (
        rf"(?:[-+*/%]|{_ORDER}|\d\s*{_EQUALS}|\b(?:abs|round|floor|ceil)\s*\()\s*$",
        rf"\s*(?:[-+*/%]|{_ORDER}|{_EQUALS}\s*[-+.\d])",
    ),
}
_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", r"\N"]


class Condition:
    """Each mention of a column gets the type that its context asks for, whatever the first rows hold."""

    def __init__(self, source: Source, layout: Layout, options: TableOptions) -> None:
        self._source, self._layout, self._options = source, layout, options
        self._names = [layout.name(position) for position in range(layout.width)]
        self._mentions: dict[str, tuple[int, str]] = {}
        self._sql = re.sub(_TOKEN, self._mention, options.where or "")
        self.positions = [position for position, _ in self._mentions.values()]

    def test(self, rows: NDArray, cells: dict[int, list[str]]) -> NDArray:
        """Which rows meet the condition. An empty cell is NULL, which meets no comparison."""
        frame = pd.DataFrame(
            {
                name: self._typed(rows, cells[place], place, kind)
                for name, (place, kind) in self._mentions.items()
            },
            index=range(len(rows)),
        ).assign(_row=rows)
        try:
            with connect() as database:
                met = database.from_df(frame).filter(duckdb.SQLExpression(self._sql)).select("_row")
                return np.isin(rows, met.fetchnumpy()["_row"])
        except duckdb.Error as error:
            raise self._error(reason_of(error).partition(" in FROM")[0]) from error

    def _mention(self, token: re.Match[str]) -> str:
        name = token[1] or token[2] or token[3]
        position = position_of(name.replace('""', '"'), self._names) if name else None
        if position is None:
            return token[0]
        before, after = token.string[: token.start()], token.string[token.end() :]
        kinds = (
            kind
            for kind, (left, right) in _CONTEXTS.items()
            if re.search(left, before, re.IGNORECASE) or re.match(right, after, re.IGNORECASE)
        )
        kind = next(kinds, "text")
        self._mentions[f"{kind}_{position + 1}"] = position, kind
        return f"{kind}_{position + 1}" + "::VARCHAR" * (kind == "text")

    def _typed(self, rows: NDArray, cells: list[str], position: int, kind: str) -> pd.Series:
        if kind == "text":
            return pd.Series([cell.strip() or None for cell in cells], dtype=object)
        texts = as_array(cells)
        filled = np.logical_and.reduce([texts != each for each in _MISSING])
        values = np.full(len(rows), np.nan)

        def refuse(wrong: NDArray, problem: str) -> None:
            if wrong.any():
                index = np.flatnonzero(filled)[wrong.argmax()]
                cell = f"--where compares {self._names[position]} as a {kind}, but {texts[index][:60]!r}"
                raise self._source.error(rows[index], f"{cell} {problem}")

        if kind == "number":
            values[filled] = read_numbers(texts[filled])
            refuse(np.isnan(values[filled]), "is not one. Write text in 'quotes', and a date as '2024-12-31'")
            return pd.Series(values)
        if filled.any():
            values[filled], how = read_times(texts[filled], self._options.date_format, refuse)
            if how == "numbers":
                units = unit_of(values[filled])
                refuse(units == 0, "is not one. Compare it with a number")
                values[filled] /= 1000.0 ** (units - 1)
        return pd.Series((values * 1e6).round().astype("datetime64[us]"))

    def _error(self, problem: str) -> UserError:
        return UserError(
            f"--where={self._options.where!r} cannot be used: {problem}. Write a condition in SQL, such as "
            f"""Quantity > 0 AND "Ship to" = 'France'. The columns are {", ".join(self._names[:30])}."""
        )
