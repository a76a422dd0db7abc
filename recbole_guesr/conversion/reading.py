"""A user's table, and perhaps an item table, as `Data`."""

import os
import re
from collections.abc import Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from recbole_guesr.conversion.catalogue import build_catalogue, describes_items
from recbole_guesr.conversion.checks import check_cells, check_stand_ins, check_units
from recbole_guesr.conversion.columns import Columns, load_columns
from recbole_guesr.conversion.guesses import check_categories, check_first_row, check_guesses
from recbole_guesr.conversion.opening import Source
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.roles import USUAL_NAMES, Layout, Role, simplified
from recbole_guesr.conversion.tables import FrameTable
from recbole_guesr.conversion.times import as_array, date_order, read_numbers, read_times
from recbole_guesr.data.interactions import Catalogue, Data, Interactions
from recbole_guesr.errors import UserError

Report = dict[str, Any]
PathOrFrame: TypeAlias = str | os.PathLike[str] | pd.DataFrame
# The options that hold for a later table from the same source. Its columns follow from `_outline`.
_LASTING = (
    *("where", "file_order", "sequences", "date_format", "separator", "no_quotes", "encoding"),
    *("category_separator", "items_separator", "items_encoding"),
)


def read_table(table: PathOrFrame, items: PathOrFrame | None = None, **options: Any) -> Data:
    """Read and check a table of interactions, or raise `UserError`. Nothing is written.

    Rows keep their order. Users and items are numbered in the sorted order of their ids, and the item
    table's items that have no row come last. The report's "reading" is what `conversion.later` needs to
    read the next table alike.

    Args:
        table: a file or a DataFrame with a user, an item, a time and perhaps a rating in each row.
        items: a file or a DataFrame with the items' titles or categories. Without it they may come
            from `table`.
        options: the fields of `TableOptions`.
    """
    given = TableOptions.of(options)
    rows = load_interactions(table, given, describes=items is None)
    interactions, report = as_interactions(rows, given)
    described = rows if items is None else _matching(load_items(items, rows.layout, given), rows)
    ids = rows.cells["item"].values
    others = set(described.cells["item"].values).difference(ids, described.unwanted)
    catalogue, separator = build_catalogue(
        ids + sorted(others - rows.unwanted), described, given.category_separator
    )
    check_categories(described, catalogue)
    reports = {"interactions": report} | ({} if items is None else {"items": describe(described)})
    count_catalogue(reports.get("items", report), catalogue, separator, described.source)
    found = {"date_format": date_order(report["columns"]["time"]), "category_separator": separator}
    reading = {
        "options": {key: value for key in _LASTING if (value := getattr(given, key) or found.get(key))},
        "interactions": _outline(rows.layout),
        "items": None if items is None else _outline(described.layout),
        "withheld": sorted(rows.unwanted.difference(ids)),
        "id_types": _id_types(rows),
        "underscores_are_spaces": "category" in described.cells
        and not any("_" in cell for cell in described.cells["category"].values),
    }
    return Data(interactions, catalogue, reports | {"reading": reading})


def summarise(report: Report) -> str:
    """A few lines for a person: what each column was taken to be, and the counts."""
    lines = []
    for table in (report[name] for name in ("interactions", "items") if name in report):
        lines += [table["file"], *(f"  {note}" for note in table["notes"])]
        lines += [f"  {role:<9}{column}" for role, column in table["columns"].items()]
        if table.get("unused"):
            lines.append(f"  unused   {', '.join(table['unused'])}")
        lines.append(f"  {_counted(table)}")
    if "preset" in report:
        lines.append(
            f"Training applies the preset {report['preset']}, which keeps {_counted(report['filtered'])}."
        )
        lines.append(report["filtered"]["paper"])
    return "\n".join(filter(None, lines))


def _outline(layout: Layout) -> Report:
    return {key: getattr(layout, key) for key in ("width", "names", "columns", "open_ended")}


def _id_types(rows: Columns) -> dict[str, str]:
    frame = rows.source.table
    if not isinstance(frame, pd.DataFrame):
        return {}
    return {role: FrameTable(frame).type_of(rows.layout.columns[role][0]) for role in ("user", "item")}


def _counted(part: Report) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in part["counts"].items())


def _source(table: Any, encoding: str | None, separator: str | None, given: TableOptions) -> Source:
    if not isinstance(table, str | os.PathLike | pd.DataFrame):
        raise UserError(f"A table is a file's path or a pandas DataFrame, not {type(table).__name__}.")
    if separator in ('"', "\n", "\r"):
        raise UserError(f"{separator!r} cannot be the separator.")
    where = table if isinstance(table, pd.DataFrame) else Path(table)
    return Source(where, encoding, separator and separator.replace(r"\t", "\t"), not given.no_quotes)


def _roles(given: TableOptions, required: set[str], **positions: int | None) -> dict[str, Role]:
    """The roles that are not turned off, each with its position in a table that has no header."""
    named = {name: getattr(given, f"{name}_column", None) for name in positions}
    return {
        name: Role(f"--{name}_column", named[name], USUAL_NAMES[name], position, name in required)
        for name, position in positions.items()
        if name in required or str(named[name]).lower() != "none" or named[name] is None
    }


def load_interactions(
    table: PathOrFrame, given: TableOptions, *, describes: bool, earlier: Layout | None = None
) -> Columns:
    """If the table `describes` the items, its titles and categories are kept too."""
    roles = _roles(given, {"user", "item", "time"}, user=0, item=1, rating=2, time=3, session=None)
    if given.sequences:
        roles["item"] = replace(roles["item"], usual=USUAL_NAMES["item"] + USUAL_NAMES["sequence"])
        for name in roles.keys() & {"rating", "time"}:
            roles[name] = replace(roles[name], position=None, required=False)
    if given.file_order:
        del roles["time"]
    for name, role in _roles(given, set(), title=None, category=None).items() if describes else ():
        # Beside a user, these are as likely to be the user's own.
        roles[name] = replace(role, usual=[each for each in role.usual if each not in ("name", "tags")])
    rows = load_columns(_source(table, given.encoding, given.separator, given), roles, given, earlier)
    for name in {"title", "category"} & (rows.cells.keys() - rows.layout.given):
        if given.sequences or not describes_items(rows, name):
            rows = rows.without(name)
    check_cells(rows)
    is_settled = given.no_header or (earlier and earlier.names is None)
    if rows.layout.names is None and isinstance(rows.source.table, Path) and not is_settled:
        check_first_row(rows)
    return rows


def as_interactions(
    rows: Columns, given: TableOptions, known_users: Container[str] = (), known_items: Container[str] = ()
) -> tuple[Interactions, Report]:
    """The checked rows, whose items are numbered as `rows.cells["item"]` lists them."""
    users, items, report = rows.cells["user"], rows.cells["item"], describe(rows)
    times, ratings = None, None
    if column := rows.cells.get("rating"):
        ratings = read_numbers(as_array(column.values))[column.codes]
    if "time" in rows.layout.columns:
        times, how = read_times(rows.times, given.date_format, partial(rows.refuse, "time"))
        report["columns"]["time"] += f", read as {how}"
        check_units(rows, times)
    check_guesses(rows, times, ratings, given.date_format)
    check_stand_ins(rows, "user", known_users)
    check_stand_ins(rows, "item", known_items)
    if ratings is not None:
        problem = "is not a number, such as 4 or 4.5. Correct it, or give --rating_column=none"
        rows.refuse("rating", np.isnan(ratings), problem)
    if times is None:
        times = np.arange(1, len(rows.rows) + 1) if given.sequences else rows.rows.astype(np.int64)
        report["columns"]["time"] = "the order of the rows"
    report["counts"] = {"rows": len(times), "users": len(users.values), "items": len(items.values)}
    user_numbers, item_numbers = (np.add(column.codes, 1, dtype=np.int64) for column in (users, items))
    return Interactions(users.values, user_numbers, item_numbers, times, ratings), report


def load_items(
    table: PathOrFrame, rows: Layout, given: TableOptions, earlier: Layout | None = None
) -> Columns:
    """An item table, whose ids may have the name that they have in the interactions, `rows`."""
    usual = [simplified(rows.label("item")), *USUAL_NAMES["item"], "id"]
    roles = {"item": Role("--items_id_column", given.items_id_column, usual, 0, required=True)}
    roles |= _roles(given, set(), category=-1, title=1)
    source = _source(table, given.items_encoding or given.encoding, given.items_separator, given)
    items = load_columns(replace(source, prefix="items_"), roles, TableOptions(), earlier)
    check_cells(items)
    if len(items.cells) == 1:
        raise UserError(
            f"{items.source} has no column of titles or categories. Name one of "
            f"{', '.join(map(items.layout.name, items.unused()))} with --title_column or --category_column."
        )
    # With no digit and no interaction, the first row is more likely a header than a new item.
    if items.layout.names is None and not re.search(r"\d", "".join(items.top[0])):
        return replace(items, unwanted={items.cell("item", 0)})
    return items


def _matching(items: Columns, rows: Columns) -> Columns:
    if set(items.cells["item"].values).isdisjoint(rows.cells["item"].values):
        raise UserError(
            f"{items.source} describes no item of {rows.source}: its ids are {items.layout.label('item')}, "
            f"such as {items.cell('item', 0)!r}, and not like {rows.cell('item', 0)!r}. "
            "--items_id_column names another column."
        )
    return items


def describe(table: Columns) -> Report:
    """What each column was taken to be."""
    layout, source = table.layout, table.source
    columns = {
        role: f"{layout.label(role)}, such as {table.cell(role, 0)[:40]!r}"
        for role in layout.columns
        if role != "session"
    }
    notes = ["No header: the columns are taken by position."] if layout.names is None else []
    if layout.skipped > 1:
        notes.append(f"The header is row {layout.skipped}.")
    return {
        "file": source.table.name if isinstance(source.table, Path) else "DataFrame",
        "notes": notes + table.notes,
        "columns": columns,
        "unused": [layout.name(position) for position in table.unused()],
        "counts": {},
    }


def count_catalogue(report: Report, catalogue: Catalogue, separator: str | None, source: Source) -> None:
    """Add the titles and categories to the report of the table that they came from."""
    if "title" in report["columns"]:
        report["counts"]["items with a title"] = sum(map(bool, catalogue.titles))
    if "category" in report["columns"]:
        report["counts"]["items with a category"] = sum(map(bool, catalogue.categories))
        report["counts"]["categories"] = len(set().union(*catalogue.categories))
    if separator:
        report["columns"]["category"] += f", split at {separator!r}"
    if not source.encoding and (broken := sum("\ufffd" in title for title in catalogue.titles)):
        report["notes"].append(
            f"{broken:,} titles are not UTF-8, and lose letters. Try {source.flag('encoding')}=cp1252."
        )
