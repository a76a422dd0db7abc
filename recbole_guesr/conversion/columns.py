"""The columns of a table that play a role, held in memory as codes."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.conversion.opening import NoRows, Source
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.roles import Layout, Role, find_layout
from recbole_guesr.conversion.tables import Table, listed, open_table
from recbole_guesr.conversion.times import as_array, join_times
from recbole_guesr.conversion.where import Condition
from recbole_guesr.errors import UserError

Batch = dict[str, list[str]]
_BATCHES_JOINED = 100


class Column(NamedTuple):
    """Row n holds `values[codes[n]]`. The values are sorted, and an empty cell is ""."""

    values: list[str]
    codes: NDArray

    @classmethod
    def of(cls, values: list[str], codes: NDArray) -> "Column":
        """From values in any order. Equal ones merge."""
        order = np.array(sorted(range(len(values)), key=values.__getitem__), np.int32)
        in_order = np.array(values, object)[order]
        is_new = np.ones(len(values), bool)
        is_new[1:] = in_order[1:] != in_order[:-1]
        new_codes = np.zeros(len(values), np.int32)
        new_codes[order] = np.cumsum(is_new) - 1
        return cls(in_order[is_new].tolist(), new_codes[codes])

    def rows_with(self, values: Iterable[str]) -> NDArray:
        """Which rows hold one of these values."""
        marked = np.zeros(len(self.values), bool)
        for value in values:
            marked[bisect_left(self.values, value) : bisect_right(self.values, value)] = True
        return marked[self.codes] if marked.any() else np.zeros(len(self.codes), bool)

    def at(self, rows: NDArray) -> "Column":
        """These rows, and only their values."""
        codes, used = self.codes[rows], np.zeros(len(self.values), bool)
        used[codes] = True
        return Column(list(compress(self.values, used.tolist())), np.cumsum(used, dtype=np.int32)[codes] - 1)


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


def load_columns(
    source: Source, roles: dict[str, Role], options: TableOptions, earlier: Layout | None = None
) -> Columns:
    """Read the table once, keeping the columns that play `roles` in the rows that have their ids."""
    with source.explaining_errors(), open_table(source) as table:
        try:
            layout = find_layout(table.top, table.labels, roles, options, earlier)
        except UserError as error:
            if "\ufffd" in str(error):
                raise source.not_text() from error
            raise type(error)(f"{source}: {error}") from error
        coded = [role for role in layout.columns if role != "time"] + ["fails"] * bool(options.where)
        # A later table may lack the header whose names the condition uses.
        named = earlier if earlier and layout.names is None and layout.width == earlier.width else layout
        condition = Condition(source, named, options) if options.where else None
        rows, cells, time_batches = _coded(_batches(source, table, layout, options, condition), coded)
    fails = cells.pop("fails").rows_with(["yes"]) if options.where else np.zeros(len(rows), bool)
    blank = np.logical_and.reduce([column.rows_with([""]) for column in cells.values()])
    if time_batches and blank.any():
        blank &= np.concatenate([batch == "" for batch in time_batches])
    kept, notes = ~blank, []
    for reason, unfit in _unfit_rows(cells, layout, fails).items():
        if len(dropped := rows[kept & unfit]):
            notes.append(f"Left out {len(dropped):,} rows {reason}; the first is row {dropped[0]}.")
        kept &= ~unfit
    if not kept.any():
        wanted = "both a user and an item" if "user" in cells else "an item"
        raise NoRows(" ".join([f"{source} has no row with {wanted}.", *notes]))
    unwanted = set(_as_ids(cells["item"].at(fails)).values)
    if not kept.all():
        cells = {role: column.at(kept) for role, column in cells.items()}
    cells |= {role: _as_ids(cells[role]) for role in ("user", "item") if role in cells}
    times = _joined(time_batches, kept) if time_batches else as_array([])
    top = [(row + [""] * layout.width)[: layout.width] for row in table.top[layout.skipped :] if any(row)]
    return Columns(source, layout, top, rows[kept], cells, times, unwanted, notes)


def _unfit_rows(cells: dict[str, Column], layout: Layout, fails: NDArray) -> dict[str, NDArray]:
    """Each reason to leave a row out, and the rows that it holds for."""
    ids = [role for role in ("user", "item") if role in cells]
    headers = [cells[role].rows_with([layout.label(role)] if layout.skipped else []) for role in ids]
    return {
        "that repeat the header": np.logical_and.reduce(headers),
        "that do not meet --where": fails,
        f"with no {' or no '.join(ids)}": np.logical_or.reduce([cells[role].rows_with([""]) for role in ids]),
    }


def _as_ids(column: Column) -> Column:
    """pandas writes 501 as 501.0 once its column has a gap, or with a decimal comma as 501,0."""
    if all(map(re.compile(r"(-?\d+[.,]0)?").fullmatch, column.values)):
        return Column.of([value[:-2] for value in column.values], column.codes)
    return column


def _joined(batches: list[NDArray], kept: NDArray) -> NDArray:
    """The kept cells. Each batch is freed as it is copied, so the column is never held twice."""
    joined = np.empty(kept.sum(), np.dtypes.StringDType())
    end, room = len(kept), len(joined)
    while batches:
        batch = batches.pop()
        own = kept[end - len(batch) : end]
        cells = batch if own.all() else batch[own]
        joined[room - len(cells) : room] = cells
        end, room = end - len(batch), room - len(cells)
    return joined


def _batches(
    source: Source, table: Table, layout: Layout, options: TableOptions, condition: Condition | None
) -> Iterator[tuple[NDArray, Batch]]:
    """Some rows' numbers and the cells of each role. Under a condition, "fails" marks those that fail it."""
    wanted = {position for places in layout.columns.values() for position in places}
    positions = sorted(wanted.union(condition.positions if condition else ()))
    start = layout.skipped + 1
    batches, parts = table.batches(positions, layout), layout.columns.get("time", [])
    for columns in _enlarged(batches) if condition or len(parts) > 1 else batches:
        cells = dict(zip(positions, columns, strict=True))
        rows = np.arange(start, start + len(columns[0]), dtype=np.int32)
        start += len(rows)
        batch = {role: cells[places[0]] for role, places in layout.columns.items()}
        if len(parts) > 1:
            batch["time"] = join_times([cells[place] for place in parts], options.date_format)
        if condition:
            batch["fails"] = np.where(condition.test(rows, cells), "", "yes").tolist()
        yield _one_item_a_row(rows, batch) if options.sequences else (rows, batch)


def _enlarged(batches: Iterator[list[list[str]]]) -> Iterator[list[list[str]]]:
    """A condition costs a query for each batch, and the form of a clock shows only in many rows."""
    while group := list(islice(batches, _BATCHES_JOINED)):
        yield [list(chain.from_iterable(parts)) for parts in zip(*group, strict=True)]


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
) -> tuple[NDArray, dict[str, Column], list[NDArray]]:
    """Each distinct cell is kept once, so memory follows the rows and not the length of their ids."""
    code_of: dict[str, dict[str, int]] = {role: defaultdict(count().__next__) for role in roles}
    codes = {role: [np.zeros(0, np.int32)] for role in roles}
    rows, times = [np.zeros(0, np.int32)], []
    for numbers, batch in batches:
        rows.append(numbers)
        if "time" in batch:
            times.append(as_array(batch["time"]))
        for role in roles:
            codes[role].append(np.fromiter(map(code_of[role].__getitem__, batch[role]), np.int32))
    cells = {
        role: Column.of([*map(str.strip, code_of.pop(role))], np.concatenate(codes.pop(role)))
        for role in roles
    }
    return np.concatenate(rows), cells, times
