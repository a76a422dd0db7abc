"""Read an update's tables as the model's own were read."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from recbole_guesr.conversion.later import LaterTables
from recbole_guesr.conversion.reading import PathOrFrame, Report
from recbole_guesr.data.in_memory import content_digest
from recbole_guesr.data.interactions import Catalogue, Data
from recbole_guesr.errors import UserError
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.updating.merging import NO_ITEMS


class Tables(NamedTuple):
    """What an update was given.

    Attributes:
        timed: whether the model and the rows both have times.
        is_repeat: whether they have not, and an earlier update took in this very table.
        reading: what the next update needs, to read its tables alike.
        lines: what each column was taken to be, for a person.
    """

    rows: Data | None
    items: Catalogue
    timed: bool
    is_repeat: bool
    reading: Report
    lines: list[str]


def read_tables(
    file: ModelFile, rows: PathOrFrame | None, items: PathOrFrame | None, options: dict[str, Any]
) -> Tables:
    """`options` are those of `convert`, and outrank the remembered ones."""
    reading, before = _reading(file), file.catalogue()
    known = {"user": set(file.user_ids), "item": set(before.ids)}
    reader = LaterTables(reading, options, known)
    if rows is not None:
        _refuse_other_filters(file.settings, options)
    table = None if rows is None else reader.rows(rows, beside_items=items is not None)
    listed = (None if items is None else reader.items(items)) or NO_ITEMS

    # An item table may list what --where keeps out, such as postage, which must not pass for a new item.
    withheld = {*reading["withheld"], *reader.unwanted} - known["item"]
    withheld -= set(table.catalogue.ids if table else ())
    listed = listed.at([place for place, item in enumerate(listed.ids) if item not in withheld])
    timed, digests, is_repeat = reader.timed and file.times is not None, reading["untimed_tables"], False
    if table and not timed:
        digest = _digest(table, reader.timed)
        is_repeat, digests = digest in digests, sorted({*digests, digest})
        whose = "The model file keeps" if reader.timed else "These rows have"
        reader.lines.append(f"{whose} no times, so the new rows follow the old ones.")
    spaced = reading.get("underscores_are_spaces") or not any(before.categories)
    reading |= {
        "withheld": sorted(withheld),
        "untimed_tables": digests,
        "underscores_are_spaces": spaced and "_" not in "".join(reader.category_cells),
    }
    return Tables(table, listed, timed, is_repeat, reading, reader.lines)


def _reading(file: ModelFile) -> Report:
    """How the model's own table was read. Without that record, the columns of its atomic file stand in."""
    names = [file.settings[f"{name}_FIELD"] for name in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    roles = [role for role, name in zip(("user", "item", "rating", "time"), names, strict=True) if name]
    columns = {role: [place] for place, role in enumerate(roles)}
    atomic = {
        "options": {"file_order": "time" not in roles},
        "interactions": {"width": 0, "names": list(filter(None, names)), "columns": columns},
        "items": None,
        "withheld": [],
        "untimed_tables": [],
    }
    return atomic | (file.config.get("reading") or {})


def _refuse_other_filters(settings: dict[str, Any], options: dict[str, Any]) -> None:
    others = dict(settings["val_interval"] or {})
    others.pop(settings["RATING_FIELD"], None)
    if others and options.get("where") is None:
        raise UserError(
            f"The model's rows were filtered by val_interval={others}, which cannot be applied to a table. "
            "Give the condition for the new rows with --where, or --where='' to keep them all."
        )


def _digest(table: Data, has_times: bool) -> str:
    """Without times on both sides, only this tells that a table was given before."""
    rows = table.interactions if has_times else replace(table.interactions, times=np.zeros(0))
    return content_digest(Data(rows, Catalogue(table.catalogue.ids, [], [])))
