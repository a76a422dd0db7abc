"""`convert`: a user's table of interactions, and optionally of item categories, to atomic files."""

import json
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from recbole_guesr.conversion.categories import category_tokens, usual_separator
from recbole_guesr.conversion.columns import Columns, load_columns, number, read_times
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.conversion.roles import USUAL_NAMES, Role, simplified
from recbole_guesr.conversion.tables import Source, connect, literal
from recbole_guesr.errors import UserError

Report = dict[str, Any]
# The .inter comes last: a data set exists once it does.
_ENDINGS = (".item", ".source.json", ".inter")


def convert(
    file: str | Path,
    dataset: str,
    *,
    items: str | Path | None = None,
    data_path: str | Path = "dataset",
    overwrite: bool = False,
    **options: Any,
) -> Report:
    """Write <data_path>/<dataset>/<dataset>.inter, and .item if there is an item table.

    `options` are the fields of `TableOptions`. Returns what each column was taken to be and the
    counts, which <dataset>.source.json also holds. Raises `UserError`, having written nothing,
    for a table that cannot be read with certainty.
    """
    given, folder = TableOptions(**options), _free_folder(Path(data_path), dataset, overwrite)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, prefix=f".{dataset}-") as name:
            scratch = Path(name).resolve()
            with connect(scratch) as database:
                rows = _load_interactions(database, Path(file), given, scratch)
                report = {"interactions": _write_interactions(rows, given, scratch / "new.inter")}
                if items is not None:
                    catalogue = _load_items(rows, Path(items), given, scratch)
                    report["items"] = _write_items(catalogue, rows, given, scratch / "new.item")
            (scratch / "new.source.json").write_text(json.dumps(report, indent=2) + "\n")
            _move_into_place(scratch, folder)
    except (OSError, duckdb.IOException) as error:
        raise UserError(f"Cannot write to {folder}: {getattr(error, 'strerror', error)}.") from error
    return report


def summarise(report: Report) -> str:
    """A few lines for a person: what each column was taken to be, and the counts."""
    lines = []
    for table in report.values():
        lines += [table["file"], *(f"  {note}" for note in table["notes"])]
        lines += [f"  {role:<9}{column}" for role, column in table["columns"].items()]
        lines.append("  " + ", ".join(f"{count:,} {name}" for name, count in table["counts"].items()))
    return "\n".join(lines)


def _free_folder(data_path: Path, dataset: str, overwrite: bool) -> Path:
    if not re.fullmatch(r"\w[\w .+-]*", dataset):
        raise UserError(f"--dataset={dataset} must be a plain name, such as my-shop. --data_path says where.")
    folder = data_path / dataset
    taken = [path for ending in _ENDINGS if (path := folder / f"{dataset}{ending}").exists()]
    if taken and not overwrite:
        raise UserError(f"{taken[-1]} exists. Choose another --dataset, or give --overwrite to replace it.")
    return folder


def _move_into_place(scratch: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for ending in _ENDINGS:
        new, target = scratch / f"new{ending}", folder / f"{folder.name}{ending}"
        if new.exists():
            new.replace(target)
        else:
            target.unlink(missing_ok=True)


def _source(path: Path, encoding: str | None, separator: str | None, given: TableOptions) -> Source:
    return Source(path, encoding, separator and separator.replace(r"\t", "\t"), not given.no_quotes)


def _role(name: str, given: str | None, position: int, required: bool = True) -> Role:
    return Role(f"--{name}_column", given, USUAL_NAMES[name].split(), position, required)


def _load_interactions(
    database: duckdb.DuckDBPyConnection, path: Path, given: TableOptions, scratch: Path
) -> Columns:
    if given.file_order and given.time_column:
        raise UserError("--file_order and --time_column both decide the order. Give one of them.")
    roles = {"user": _role("user", given.user_column, 0), "item": _role("item", given.item_column, 1)}
    if (given.rating_column or "").lower() != "none":
        roles["rating"] = _role("rating", given.rating_column, 2, required=False)
    if not given.file_order:
        date, _, clock = (given.time_column or "").partition("+")
        roles["time"] = _role("time", date or None, 3)
        if clock:
            roles["clock"] = _role("time", clock, 4)
    rows = load_columns(database, _source(path, given.encoding, given.separator, given), roles, scratch)
    if "clock" in roles:
        return replace(rows, view=f"(SELECT * REPLACE (time || ' ' || clock AS time) FROM {rows.view})")
    return rows


def _complete(rows: Columns) -> Columns:
    return replace(rows, view=f'(FROM {rows.view} WHERE "user" IS NOT NULL AND item IS NOT NULL)')


def _write_interactions(every_row: Columns, given: TableOptions, path: Path) -> Report:
    rows = _complete(every_row)
    if not rows.first("user"):
        raise UserError(f"{rows.source.path} has no row with both a user and an item.")
    report = _describe(rows)
    cells = {"user_id:token": _token(rows, "user"), "item_id:token": _token(rows, "item")}
    if "rating" in rows.layout.columns:
        cells["rating:float"] = number("rating")
        problem = "is not a number, such as 4 or 4.5. Correct it, or give --rating_column=none"
        rows.refuse("rating", f"({number('rating')}) IS NULL", problem)
    cells["timestamp:float"], how = ("row", "") if given.file_order else read_times(rows, given.date_format)
    report["columns"]["time"] = (
        f"{report['columns']['time']}, read as {how}" if how else "the order of the rows"
    )
    chosen = ", ".join(f'{cell} AS "{name}"' for name, cell in cells.items())
    target = f"{literal(path)} (FORMAT csv, DELIMITER '\t', QUOTE '', HEADER)"
    rows.database.execute(f"COPY (SELECT {chosen} FROM {rows.view}) TO {target}").fetchall()
    [(dropped, first)] = every_row.select("count(*), min(row)", '"user" IS NULL OR item IS NULL')
    if dropped:
        report["notes"].append(
            f"Left out {dropped:,} rows with no user or no item; the first is row {first}."
        )
    counts = {"rows": "*", "users": 'DISTINCT "user"', "items": "DISTINCT item"}
    return report | {"counts": {name: rows.select(f"count({what})")[0][0] for name, what in counts.items()}}


def _token(rows: Columns, role: str) -> str:
    """SQL for an id as atomic files hold it. Their reader takes one pair of quotes off a cell."""
    cell = f'"{role}"'
    problem = "holds a tab, a line break or NUL, which an id in RecBole's files cannot. Remove it"
    rows.refuse(role, rf"regexp_matches({cell}, '[\t\r\n\x00]')", problem)
    quoted = f"""'"' || replace({cell}, '"', '""') || '"'"""
    return f"""CASE WHEN starts_with({cell}, '"') THEN {quoted} ELSE {cell} END"""


def _describe(table: Columns) -> Report:
    columns = {}
    for role in table.layout.columns:
        _, example = table.first(role, f'"{role}" IS NOT NULL') or (0, None)
        columns[role] = f"{table.layout.label(role)}, such as {(example or '')[:40]!r}"
    notes = ["No header: the columns are taken by position."] if table.layout.names is None else []
    if table.layout.skipped > 1:
        notes.append(f"The header is row {table.layout.skipped}.")
    return {"file": table.source.path.name, "notes": notes, "columns": columns}


def _load_items(rows: Columns, path: Path, given: TableOptions, scratch: Path) -> Columns:
    usual = [simplified(rows.layout.label("item")), *USUAL_NAMES["item"].split(), "id"]
    roles = {
        "item": Role("--items_id_column", given.items_id_column, usual, 0),
        "category": _role("category", given.category_column, -1),
    }
    source = _source(path, given.items_encoding or given.encoding, given.items_separator, given)
    return load_columns(rows.database, replace(source, prefix="items_"), roles, scratch)


def _write_items(catalogue: Columns, rows: Columns, given: TableOptions, path: Path) -> Report:
    """An item with several rows gets the categories of them all."""
    used = f"category IS NOT NULL AND item IN (SELECT item FROM {_complete(rows).view})"
    cells = catalogue.select(f"{_token(catalogue, 'item')}, category", used, "ORDER BY row")
    separator = given.category_separator or usual_separator(cell for _, cell in cells)
    by_item: dict[str, dict[str, None]] = {}
    for item, cell in cells:
        for token in category_tokens(cell, separator):
            by_item.setdefault(item, {})[token] = None
    report = _describe(catalogue)
    if not by_item:
        raise UserError(
            f"{catalogue.source.path} gives no category for any item of {rows.source.path}. Its ids are in "
            f"{report['columns']['item']}, and its categories in {report['columns']['category']}; "
            "--items_id_column and --category_column name others."
        )
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write("item_id:token\tcategories:token_seq\n")
        file.writelines(f"{item}\t{' '.join(tokens)}\n" for item, tokens in by_item.items())
    if not all(cell.startswith("[") for _, cell in cells):
        report["columns"]["category"] += f", split at {separator!r}"
    distinct = {token for tokens in by_item.values() for token in tokens}
    return report | {"counts": {"items with a category": len(by_item), "categories": len(distinct)}}
