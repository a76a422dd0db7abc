"""Read tables that continue an earlier one, in the way that it was read.

A night's export may be one row long, which leaves little to guess from.
"""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from recbole_guesr.conversion.catalogue import build_catalogue
from recbole_guesr.conversion.columns import Column, Columns
from recbole_guesr.conversion.opening import NoRows
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.reading import (
    PathOrFrame,
    Report,
    as_interactions,
    count_catalogue,
    describe,
    load_interactions,
    load_items,
    summarise,
)
from recbole_guesr.conversion.roles import Layout
from recbole_guesr.data.interactions import Catalogue, Data, Interactions
from recbole_guesr.errors import UserError

_GROUPED = re.compile(r"\d{1,3}([,.'\s]\d{3})+")
_PADDED = re.compile(r"0\d+")


@dataclass
class LaterTables:
    """Reads them, and notes what it found.

    Attributes:
        reading: the entry of that name in the earlier table's report.
        options: the fields of `TableOptions` that the user gave now, which outrank the earlier ones.
        known: the "user" and the "item" ids so far.
        lines: what each column was taken to be, and the counts.
        timed: whether the rows came with times.
        unwanted: the items of the rows that failed the condition.
        category_cells: those of both tables, as they were written.
    """

    reading: Report
    options: dict[str, Any]
    known: dict[str, set[str]]
    lines: list[str] = field(default_factory=list)
    timed: bool = False
    unwanted: set[str] = field(default_factory=set)
    category_cells: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        options = {key: value for key, value in self.options.items() if value is not None}
        by_time = {"file_order": False} if "time_column" in options else {}
        self._given = TableOptions.of(self.reading["options"] | by_time | options)
        self._rows_before = Layout(0, **self.reading["interactions"])
        self._own_condition = "where" in options

    def rows(self, table: PathOrFrame, *, beside_items: bool) -> Data | None:
        """None if it has none. The options for titles and categories go to an item table, if there is one.

        Where the rows describe their items, the latest do. That is the same however the rows are batched.
        """
        self._refuse_a_period()
        given = replace(self._given, title_column=None, category_column=None) if beside_items else self._given
        if given.where:
            self.lines.append(f"Keeping the rows where {given.where}")
        try:
            rows = self._with_known_ids(
                load_interactions(table, given, describes=True, earlier=self._rows_before)
            )
        except NoRows as nothing:
            self.lines.append(str(nothing).partition(", or reads as")[0])
            return None
        except UserError as error:
            if self._own_condition or "--where=" not in str(error):
                raise
            advice = "The model's own table was read with that condition. --where='' keeps every row."
            raise UserError(f"{error} {advice}") from error
        self._refuse_swapped_columns(rows)
        interactions, report = as_interactions(rows, given, self.known["user"], self.known["item"])
        self.timed, self.unwanted = "time" in rows.layout.columns, rows.unwanted
        latest = _latest(rows, interactions)
        return Data(interactions, self._catalogue(rows.cells["item"].values, latest, report))

    def items(self, table: PathOrFrame) -> Catalogue | None:
        """None if it has none."""
        earlier = self.reading["items"] and Layout(0, **self.reading["items"])
        try:
            items = self._with_known_ids(load_items(table, self._rows_before, self._given, earlier))
        except NoRows as nothing:
            self.lines.append(str(nothing).partition(", or reads as")[0])
            return None
        header = set() if earlier and earlier.names is None else items.unwanted - self.known["item"]
        ids = [each for each in items.cells["item"].values if each not in header]
        return self._catalogue(ids, items, describe(items))

    def _catalogue(self, ids: list[str], table: Columns, report: Report) -> Catalogue:
        catalogue, separator = build_catalogue(ids, table, self._given.category_separator)
        if "category" in table.cells:
            self.category_cells += table.cells["category"].values
        count_catalogue(report, catalogue, separator, table.source)
        self.lines.append(summarise({"interactions": report}))
        return catalogue

    def _refuse_a_period(self) -> None:
        """A condition that ended the earlier rows at some date would leave out every later one."""
        where, layout = self._given.where, self._rows_before
        for name in map(layout.name, layout.columns.get("time", []) if where else []):
            words = r"[\W_]*".join(re.findall(r"[^\W_]+", name))
            is_bounded = re.search(rf"""(?i)\b{words}\b(?!["`]?\s*(>|is\b|['(]))""", where or "")
            if is_bounded and not self._own_condition:
                raise UserError(
                    f'The model\'s table was read with --where="{where}", which may shut out later times. '
                    "Give the condition for the new rows with --where, or --where='' to keep them all."
                )

    def _refuse_swapped_columns(self, rows: Columns) -> None:
        """With no header, only the ids can tell the users' column from the items'."""

        def fits_better(role: str, other: str) -> bool:
            ids = rows.cells[role].values
            return len(self.known[other].intersection(ids)) > len(self.known[role].intersection(ids))

        is_named = rows.layout.names is not None or self._given.user_column is not None
        if not is_named and fits_better("user", "item") and fits_better("item", "user"):
            raise UserError(
                f"{rows.source} has no header, and seems to have items where the model's table had users. "
                "Give the positions with --user_column and --item_column."
            )

    def _with_known_ids(self, table: Columns) -> Columns:
        cells = dict(table.cells)
        for role in [role for role in self.known if role in cells]:
            known, (ids, codes) = self.known[role], cells[role]
            if all(each.endswith(".0") for each in known):  # the first release kept pandas' spelling
                ids = [f"{each}.0" if each.isdecimal() else each for each in ids]
            cells[role] = Column.of([as_known(each, known) for each in ids], codes)
            shortened = cells[role].rows_with(_without_their_zeros(cells[role].values, known))
            problem = "seems to have lost leading zeros, which the model's ids have. Export the ids as text"
            table.refuse(role, shortened, problem)
            grouped = cells[role].rows_with(_with_separators(cells[role].values, known))
            table.refuse(role, grouped, "seems to have been saved as a number. Export the ids as text")
        return replace(table, cells=cells)


def as_known(text: str, known: Container[str]) -> str:
    """501 and 501.0 are one id. Which spelling a table yields depends on the other ids in its column."""
    whole = text.removesuffix(".0")
    spellings = (text, whole, f"{whole}.0") if whole.lstrip("-").isdecimal() else ()
    return next((each for each in spellings if each in known), text)


def _without_their_zeros(ids: list[str], known: set[str]) -> list[str]:
    """A spreadsheet makes 7 of 007. Where the table still has a padded id, 7 is an id of its own."""
    if any(map(_PADDED.fullmatch, ids)):
        return []
    widths = {len(each) for each in known if each.isdecimal()}
    width = widths.pop() if len(widths) == 1 else 0
    return [each for each in ids if each not in known and each.isdecimal() and each.zfill(width) in known]


def _with_separators(ids: list[str], known: set[str]) -> list[str]:
    """A spreadsheet makes 7,310,042 of 7310042."""
    grouped = filter(_GROUPED.fullmatch, ids)
    return [each for each in grouped if each not in known and re.sub(r"\D", "", each) in known]


def _latest(table: Columns, rows: Interactions) -> Columns:
    """The cells of each item's rows at its last time."""
    is_last = rows.times == pd.Series(rows.times).groupby(rows.items).transform("max").to_numpy()
    return replace(table, cells={role: column.at(is_last) for role, column in table.cells.items()})
