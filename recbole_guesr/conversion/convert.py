"""`convert`: a user's table of interactions, and perhaps an item table, to atomic files."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.conversion.reading import PathOrFrame, Report, read_table
from recbole_guesr.data.interactions import Catalogue, Data, Interactions
from recbole_guesr.data.presets import against_paper, preset_of, preset_rows, preset_settings
from recbole_guesr.errors import UserError
from recbole_guesr.files import atomic_writer, make_folder, remove_drafts

_ENDINGS = (".inter", ".source.json", ".item")
_LINES_AT_ONCE = 2_000


def convert(
    file: PathOrFrame,
    dataset: str,
    *,
    items: PathOrFrame | None = None,
    data_path: str | Path = "dataset",
    overwrite: bool = False,
    preset: str | None = None,
    **options: Any,
) -> Report:
    """Write a table as a data set, or raise `UserError` and write nothing.

    Args:
        file: a file or a DataFrame with a user, an item, a time and perhaps a rating in each row.
        dataset: the new data set's name.
        items: a file or a DataFrame with the items' titles or categories.
        data_path: the folder in which the data set gets a folder of its own.
        overwrite: whether to replace a data set of this name.
        preset: the name of a preset, such as "yelp", whose filters apply whenever the data set is trained
            on. The files keep every row, so that what a user rated low still counts as seen.
        options: the command's flags for reading a table, such as `where` and `user_column`.

    Returns:
        What each column was taken to be, and the counts. NAME.source.json holds the same.
    """
    folder = _free_folder(Path(data_path), dataset, overwrite)
    if preset is not None:
        preset_settings(preset)  # a wrong name should not cost the reading of a large file
    data = read_table(file, items, **options)
    report = data.report if preset is None else data.report | _after_preset(data.interactions, preset)
    contents = {
        ".inter": _inter_lines(data),
        ".source.json": iter([json.dumps(report, indent=2) + "\n"]),
    }
    if items is not None or any(data.catalogue.titles) or any(data.catalogue.categories):
        contents[".item"] = _item_lines(
            data.catalogue, None if preset is None else int(data.interactions.items.max())
        )
    try:
        _write(folder, contents)
    except OSError as error:
        with suppress(OSError):
            folder.rmdir()
        raise UserError(f"Cannot write to {folder}: {error.strerror}.") from error
    return report


def _free_folder(data_path: Path, dataset: str, overwrite: bool) -> Path:
    if not isinstance(dataset, str):
        raise UserError("The second argument is the new data set's name. An item table is given as items=.")
    if not re.fullmatch(r"\w[\w .+-]{0,199}", dataset):
        raise UserError(f"--dataset={dataset} must be a plain name, such as my-shop. --data_path says where.")
    if overwrite not in (True, False):
        raise UserError(f"overwrite must be True or False, not {overwrite!r}.")
    make_folder(data_path, "data_path")
    folder = data_path / dataset
    taken = [path for ending in _ENDINGS if (path := folder / f"{dataset}{ending}").exists()]
    if taken and not overwrite:
        raise UserError(f"{taken[0]} exists. Choose another --dataset, or give --overwrite to replace it.")
    return folder


def _after_preset(rows: Interactions, name: str) -> Report:
    kept = rows[preset_rows(name, rows.users, rows.items, rows.ratings)]
    if not len(kept):
        raise UserError(f"The filters of --preset={name} leave none of the {len(rows):,} rows.")
    counts = {"rows": len(kept), "users": len(np.unique(kept.users)), "items": len(np.unique(kept.items))}
    return {"preset": preset_of(name), "filtered": {"counts": counts, "paper": against_paper(name, **counts)}}


def _write(folder: Path, contents: dict[str, Iterator[str]]) -> None:
    """No file is replaced until all are written. The .inter moves last: a data set exists once it does."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as drafts:
        for ending in _ENDINGS:
            path = folder / f"{folder.name}{ending}"
            remove_drafts(path)
            if ending in contents:
                file = drafts.enter_context(atomic_writer(path))
                file.writelines(text.encode() for text in contents[ending])
                file.flush()
            else:
                path.unlink(missing_ok=True)


def _inter_lines(data: Data) -> Iterator[str]:
    rows = data.interactions
    users, items = (np.array(["", *map(_cell, ids)], object) for ids in (rows.user_ids, data.catalogue.ids))
    rating = [] if rows.ratings is None else ["rating:float"]
    yield _lines([["user_id:token", "item_id:token", *rating, "timestamp:float"]])
    for start in range(0, len(rows), _LINES_AT_ONCE):
        batch = rows[start : start + _LINES_AT_ONCE]
        columns = users[batch.users], items[batch.items], *_spelled(batch.ratings), batch.times
        line = "\t".join(["%s"] * len(columns)) + "\n"
        yield line * len(batch) % tuple(np.stack(columns, axis=1, dtype=object).ravel().tolist())


def _spelled(ratings: NDArray | None) -> list[NDArray]:
    """Their column, if there is one. Floats are slow to print, and few ratings differ."""
    if ratings is None:
        return []
    codes, distinct = pd.factorize(ratings)
    return [np.array([*map(repr, distinct.tolist())], object)[codes]]


def _item_lines(catalogue: Catalogue, count: int | None) -> Iterator[str]:
    """The first `count` items. A preset admits none of the last, which have no row."""
    described = {
        "title:token_seq": catalogue.titles,
        "categories:token_seq": [" ".join(tokens) for tokens in catalogue.categories],
    }
    columns = {"item_id:token": catalogue.ids} | {
        name: cells for name, cells in described.items() if any(cells)
    }
    rows = islice(zip(*columns.values(), strict=True), count)
    yield _lines([columns, *(map(_cell, row) for row in rows)])


def _lines(rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(map("\t".join, rows)) + "\n"


def _cell(text: str) -> str:
    """The readers of atomic files take one pair of quotes off a cell."""
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text
