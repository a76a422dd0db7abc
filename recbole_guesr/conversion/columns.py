"""The columns of a table that play a role, held in memory as codes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.roles import Layout, Role, find_layout
from recbole_guesr.conversion.sources import Source
from recbole_guesr.conversion.tables import Table, listed, open_table
from recbole_guesr.conversion.times import as_array, join_times
from recbole_guesr.conversion.where import Condition
from recbole_guesr.errors import UserError

Batch = dict[str, list[str]]


class Column(NamedTuple):
    """Row n holds `values[codes[n]]`. The values are sorted, and an empty cell is ""."""

    values: list[str]
    codes: NDArray

    def rows_where(self, test: Callable[[str], Any]) -> NDArray:
        return np.array([bool(test(value)) for value in self.values], bool)[self.codes]

    def at(self, rows: NDArray) -> "Column":
        return Column(self.values, self.codes[rows])

    def mapped(self, change: Callable[[str], str]) -> "Column":
        """With each value changed. Values that become equal merge, and those in no row go."""
        used = np.zeros(len(self.values), bool)
        used[self.codes] = True
        changed = [change(value) for value in compress(self.values, used)]
        code_of = dict(zip(sorted(set(changed)), count()))
        codes = np.zeros(len(self.values), np.int32)
        codes[used] = [code_of[value] for value in changed]
        return Column(list(code_of), codes[self.codes])


def distinct_pairs(first: Column, second: Column) -> tuple[NDArray, NDArray, NDArray]:
    """The two codes of each pair that shares a row, and the number of its rows."""
    width = len(second.values)
    keys, counts = np.unique(first.codes.astype(np.int64) * width + second.codes, return_counts=True)
    return keys // width, keys % width, counts


@dataclass(frozen=True)
class Columns:
    """What is kept of a table.

    Attributes:
        top: its first rows below the header, with every column.
        rows: the number that each kept row has in the table.
        cells: the column of each role but the time.
        times: as text. They seldom repeat enough to be coded.
        unwanted: the items of the rows that fail the user's condition.
    """

    source: Source
    layout: Layout
    top: list[list[str]]
    rows: NDArray
    cells: dict[str, Column]
    times: NDArray
    unwanted: set[str]
    notes: list[str]

    def cell(self, role: str, index: int) -> str:
        return self.times[index] if role == "time" else self.cells[role].values[self.cells[role].codes[index]]

    def refuse(self, role: str, wrong: NDArray, problem: str) -> None:
        """Name the first row, if any, that is `wrong`."""
        if wrong.any():
            index = int(wrong.argmax())
            cell = f"{self.layout.label(role)} {self.cell(role, index)[:60]!r}"
            raise self.source.error(self.rows[index], f"{cell} {problem}")

    def unused(self) -> list[int]:
        used = {
            place for role, places in self.layout.columns.items() if role != "session" for place in places
        }
        return [position for position in range(self.layout.width) if position not in used]

    def without(self, role: str) -> "Columns":
        columns = {key: places for key, places in self.layout.columns.items() if key != role}
        cells = {key: column for key, column in self.cells.items() if key != role}
        return replace(self, layout=replace(self.layout, columns=columns), cells=cells)


def load_columns(source: Source, roles: dict[str, Role], options: TableOptions) -> Columns:
    """Read the table once, keeping the columns that play `roles` in the rows that have their ids."""
    with source.explaining_errors(), open_table(source) as table:
        try:
            layout = find_layout(table.top, table.labels, roles, options)
        except UserError as error:
            if "\ufffd" in str(error):
                raise source.not_text() from error
            raise UserError(f"{source}: {error}") from error
        coded = [role for role in layout.columns if role != "time"] + ["fails"] * bool(options.where)
        rows, cells, times = _coded(_batches(source, table, layout, options), coded)
    top = [(row + [""] * layout.width)[: layout.width] for row in table.top[layout.skipped :] if any(row)]
    return _sound_rows(Columns(source, layout, top, rows, cells, times, set(), []), options)


def _sound_rows(table: Columns, options: TableOptions) -> Columns:
    """Blank rows go without a word, and the others that are left out get a note."""
    source, layout, rows, cells, times = table.source, table.layout, table.rows, table.cells, table.times
    ids = [role for role in ("user", "item") if role in cells]
    fails = cells.pop("fails").rows_where(bool) if options.where else np.zeros(len(rows), bool)
    filled = np.logical_or.reduce([column.rows_where(bool) for column in cells.values()])
    if len(times):
        filled |= times != ""
    reasons = {
        "that repeat the header": np.logical_and.reduce(
            [cells[role].rows_where(layout.label(role).__eq__) for role in ids]
        ),
        f"that do not meet --where={options.where!r}": fails,
        f"with no {' or no '.join(ids)}": ~np.logical_and.reduce(
            [cells[role].rows_where(bool) for role in ids]
        ),
    }
    kept, notes = filled, []
    for reason, unfit in reasons.items():
        if len(dropped := rows[kept & unfit]):
            notes.append(f"Left out {len(dropped):,} rows {reason}; the first is row {dropped[0]}.")
        kept = kept & ~unfit
    if not kept.any():
        wanted = "both a user and an item" if "user" in ids else "an item"
        raise UserError(" ".join([f"{source} has no row with {wanted}.", *notes]))
    unwanted = set(_as_ids(cells["item"].at(fails)).values)
    cells = {role: _as_ids(each.at(kept)) if role in ids else each.at(kept) for role, each in cells.items()}
    times = times[kept] if len(times) and not kept.all() else times
    return replace(table, rows=rows[kept], cells=cells, times=times, unwanted=unwanted, notes=notes)


def _as_ids(column: Column) -> Column:
    """pandas writes 501 as 501.0 once its column has a gap."""
    column = column.mapped(str)
    if all(re.fullmatch(r"(-?\d+\.0)?", value) for value in column.values):
        return column.mapped(lambda value: value[:-2])
    return column


def _batches(
    source: Source, table: Table, layout: Layout, options: TableOptions
) -> Iterator[tuple[NDArray, Batch]]:
    """Some rows' numbers and the cells of each role. Under a condition, "fails" marks those that fail it."""
    condition = Condition(source, layout, options) if options.where else None
    wanted = {position for places in layout.columns.values() for position in places}
    positions = sorted(wanted.union(condition.positions if condition else ()))
    start = layout.skipped + 1
    for columns in table.batches(positions, layout):
        cells = dict(zip(positions, columns, strict=True))
        rows = np.arange(start, start + len(columns[0]))
        start += len(rows)
        batch = {role: cells[places[0]] for role, places in layout.columns.items()}
        if len(parts := layout.columns.get("time", [])) > 1:
            batch["time"] = join_times([cells[place] for place in parts], options.date_format)
        if condition:
            batch["fails"] = np.where(condition.test(rows, cells), "", "yes").tolist()
        yield _one_item_a_row(rows, batch) if options.sequences else (rows, batch)


def _one_item_a_row(rows: NDArray, batch: Batch) -> tuple[NDArray, Batch]:
    sequences = [_items_in(cell.strip()) for cell in batch["item"]]
    origins = np.repeat(np.arange(len(rows)), [len(items) for items in sequences])
    repeated = {role: [cells[origin] for origin in origins] for role, cells in batch.items()}
    return rows[origins], repeated | {"item": [item for items in sequences for item in items]}


def _items_in(cell: str) -> list[str]:
    items = listed(cell)
    if items is None:
        items = re.split(r"[,;|]" if re.search(r"[,;|]", cell) else r"\s+", cell)
    return [item for item in items if item.strip()] or [""]


def _coded(
    batches: Iterator[tuple[NDArray, Batch]], roles: list[str]
) -> tuple[NDArray, dict[str, Column], NDArray]:
    """Each distinct cell is kept once, so memory follows the rows and not the length of their ids."""
    code_of: dict[str, dict[str, int]] = {role: defaultdict(count().__next__) for role in roles}
    codes = {role: [np.zeros(0, np.int32)] for role in roles}
    rows, times = [np.zeros(0, np.int64)], [as_array([])]
    for numbers, batch in batches:
        rows.append(numbers)
        times.append(as_array(batch.get("time", [])))
        for role in roles:
            codes[role].append(np.fromiter(map(code_of[role].__getitem__, batch[role]), np.int32))
    cells = {
        role: Column(list(code_of.pop(role)), np.concatenate(codes.pop(role))).mapped(str.strip)
        for role in roles
    }
    return np.concatenate(rows), cells, np.concatenate(times)
