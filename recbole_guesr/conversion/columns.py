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
from recbole_guesr.conversion.times import as_array, join_time
from recbole_guesr.conversion.where import Condition
from recbole_guesr.errors import UserError

Batch = dict[str, list[str]]


class Column(NamedTuple):
    """Row n holds `values[codes[n]]`. The values are sorted, and an empty cell is ""."""

    values: list[str]
    codes: NDArray

    def rows_where(self, test: Callable[[str], Any]) -> NDArray:
        return np.array([bool(test(value)) for value in self.values], bool)[self.codes]

    def mapped(self, change: Callable[[str], str]) -> "Column":
        """With each value changed. Values that become equal merge, and those in no row go."""
        used = np.zeros(len(self.values), bool)
        used[self.codes] = True
        changed = [change(value) for value in compress(self.values, used)]
        code_of = dict(zip(sorted(set(changed)), count()))
        codes = np.zeros(len(self.values), np.int32)
        codes[used] = [code_of[value] for value in changed]
        return Column(list(code_of), codes[self.codes])


@dataclass(frozen=True)
class Columns:
    """`rows` numbers each row as its file does. `times` is text, and seldom repeats enough to be coded."""

    source: Source
    layout: Layout
    top: list[list[str]]
    rows: NDArray
    cells: dict[str, Column]
    times: NDArray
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
        return replace(self, layout=replace(self.layout, columns=columns))


def load_columns(source: Source, roles: dict[str, Role], options: TableOptions) -> Columns:
    """Read the table once, keeping the columns that play `roles` in the rows that have their ids."""
    with source.explaining_errors(), open_table(source) as table:
        try:
            layout = find_layout(table.top, table.labels, roles, options)
        except UserError as error:
            if "\ufffd" in str(error):
                raise source.not_text() from error
            raise UserError(f"{source}: {error}") from error
        notes: list[str] = []
        rows, cells, times = _coded(_batches(source, table, layout, options, notes), layout)
    ids = [role for role in ("user", "item") if role in cells]
    complete = np.logical_and.reduce([cells[role].rows_where(bool) for role in ids])
    filled = np.logical_or.reduce([column.rows_where(bool) for column in cells.values()])
    if len(times):
        filled |= times != ""
        times = times if complete.all() else times[complete]
    if len(dropped := rows[filled & ~complete]):
        notes.append(
            f"Left out {len(dropped):,} rows with no {' or no '.join(ids)}; the first is row {dropped[0]}."
        )
    if not complete.any():
        wanted = "both a user and an item" if "user" in ids else "an item"
        raise UserError(f"{source} has no row with {wanted}{' that meets --where' * bool(options.where)}.")
    cells = {role: Column(values, codes[complete]).mapped(str) for role, (values, codes) in cells.items()}
    for role in ids:
        # pandas writes whole numbers like this once their column has a gap.
        if all(re.fullmatch(r"-?\d+\.0", value) for value in cells[role].values):
            cells[role] = cells[role].mapped(lambda value: value[:-2])
    top = [row for row in table.top[layout.skipped :] if any(row)]
    return Columns(source, layout, top, rows[complete], cells, times, notes)


def _batches(
    source: Source, table: Table, layout: Layout, options: TableOptions, notes: list[str]
) -> Iterator[tuple[NDArray, Batch]]:
    """The numbers and cells of the rows that meet the condition."""
    condition = Condition(source, layout, options) if options.where else None
    wanted = {position for places in layout.columns.values() for position in places}
    positions = sorted(wanted.union(condition.positions if condition else ()))
    start, failed = layout.skipped + 1, 0
    for columns in table.batches(positions, layout):
        cells = dict(zip(positions, columns, strict=True))
        rows = np.arange(start, start + len(columns[0]))
        start += len(rows)
        if condition:
            kept = condition.test(rows, cells)
            failed += len(rows) - int(kept.sum())
            rows, cells = rows[kept], {place: list(compress(cells[place], kept.tolist())) for place in wanted}
        batch = {role: cells[places[0]] for role, places in layout.columns.items()}
        if len(parts := layout.columns.get("time", [])) > 1:
            each_row = zip(*(cells[place] for place in parts), strict=True)
            batch["time"] = [join_time(row, options.date_format) for row in each_row]
        yield _one_item_a_row(rows, batch) if options.sequences else (rows, batch)
    if condition:
        notes.append(f"Left out {failed:,} rows that do not meet --where={options.where!r}.")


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
    batches: Iterator[tuple[NDArray, Batch]], layout: Layout
) -> tuple[NDArray, dict[str, Column], NDArray]:
    """Each distinct cell is kept once, so memory follows the rows and not the length of their ids."""
    code_of: dict[str, dict[str, int]] = {
        role: defaultdict(count().__next__) for role in layout.columns if role != "time"
    }
    codes = {role: [np.zeros(0, np.int32)] for role in code_of}
    rows, times = [np.zeros(0, np.int64)], [as_array([])]
    for numbers, batch in batches:
        rows.append(numbers)
        times.append(as_array(batch.get("time", [])))
        for role, known in code_of.items():
            codes[role].append(np.fromiter(map(known.__getitem__, batch[role]), np.int32))
    cells = {
        role: Column(list(code_of.pop(role)), np.concatenate(codes.pop(role))).mapped(str.strip)
        for role in list(code_of)
    }
    return np.concatenate(rows), cells, np.concatenate(times)
