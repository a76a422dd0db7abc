"""The files that give the command its filters: lists of ids, and tables of each query's own."""

import csv
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import chain
from pathlib import Path

from recbole_guesr.conversion.opening import Source
from recbole_guesr.conversion.roles import USUAL_NAMES, Layout, simplified
from recbole_guesr.conversion.tables import Table, open_table
from recbole_guesr.errors import UserError
from recbole_guesr.serving.ids import listing


def read_ids(path: Path, known: Container[str], role: str = "item") -> list[str]:
    """The ids of a file with one a line, bare or as the first column of a CSV. `role` is "item" or "user".

    A list of banned items that is misread bans nothing, so the reading is held against the `known` ids.
    """
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
        text = "".join(line for line in lines if line not in known)
        marks = max(",\t;|", key=re.sub(r'"[^"]*"', "", text).count)
        rows = [
            [line] if line in known else next(csv.reader([line], delimiter=marks, skipinitialspace=True))
            for line in lines
        ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise UserError(
            f"Cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}."
        ) from error
    ids = [_as_known(row[0], known) for row in rows]
    if ids and ids[0] not in known and simplified(ids[0]) in USUAL_NAMES[role]:
        del ids[0]
    if misplaced := [cell for row in rows for cell in row[1:] if cell.strip() in known]:
        problem = (
            f"{path} has {role} ids beyond its first column: {listing(misplaced)}. Give it one id a line."
        )
        if role == "item":
            problem += " A table of each query's own items goes to --allow_per_query or --exclude_per_query."
        raise UserError(problem)
    # Where other lines are clean, "Blue pen 2" is taken for an unknown id, and "2 recalled" is not.
    words_read = 1 if any(each in known for each in ids) else None
    for each in ids:
        words = re.findall(r"""[^\s'"\[\]]+""", each)[:words_read]
        if each not in known and any(word.removesuffix(".0") in known for word in words):
            raise UserError(f"{path} has the line {each!r}, which is more than an id. Give it one id a line.")
    return ids


def read_pairs(
    paths: list[Path], role: str, labels: Container[str], items: Container[str]
) -> dict[str, list[str]]:
    """Each query's entries in tables with a row for each pair. `role` is "item" or "category"."""
    pairs: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        for number, cells in _rows(path, role):
            label, entry = _as_known(cells[0], labels), _as_known(cells[1], items if role == "item" else ())
            if label:
                pairs[label] += [entry] if entry else []
            elif entry:
                raise UserError(f"{path} row {number}: {entry[:60]!r} has no query.")
    return pairs


def _rows(path: Path, role: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    source = Source(path, "utf-8", None, quoted=True)
    try:
        with source.explaining_errors(), open_table(source) as table:
            layout = _layout(table, source, role)
            batches = table.batches([*layout.columns["user"], *layout.columns[role]], layout)
            rows = chain.from_iterable(zip(*batch, strict=True) for batch in batches)
            yield from enumerate(rows, start=layout.skipped + 1)
    except UserError as error:  # the reader's advice ends in flags that only `convert` has
        raise UserError(
            re.split(r", or (?:give|name it with) --|\. Name its", str(error))[0].rstrip(".") + "."
        ) from error


def _layout(table: Table, source: Source, role: str) -> Layout:
    """Users and items are often both numbers, so only a header can tell their columns apart."""
    wanted = {"user": ["query", *USUAL_NAMES["user"]], role: USUAL_NAMES[role]}
    headers = enumerate(table.top, start=1) if table.labels is None else [(0, table.labels)]
    for skipped, header in headers:
        names = [simplified(name) for name in header]
        places = {
            key: [names.index(each) for each in usual if each in names][:1] for key, usual in wanted.items()
        }
        if all(places.values()):
            return Layout(skipped, len(header), header, places)
    example = "query,item_id" if role == "item" else "query,category"
    raise UserError(f"{source} needs a header that names its columns, such as {example}.")


def _as_known(cell: str, known: Container[str]) -> str:
    """pandas writes 501 as 501.0 once its column has a gap, and our CSV escapes what looks like a formula."""
    cell = cell.strip()
    forms = cell, cell.removesuffix(".0"), re.sub(r"(^|;)'", r"\1", cell)
    return next((form for form in forms if form in known), cell)
