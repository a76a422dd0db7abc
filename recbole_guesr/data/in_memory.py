"""A table in memory, seen as the atomic files that `convert` would write from it."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbole_guesr.data.atomic import Column
from recbole_guesr.data.interactions import Data
from recbole_guesr.errors import UserError


@dataclass
class MemoryFile:
    """Stands in for an `AtomicFile`. `cells` holds each column's type and values, by its name."""

    cells: dict[str, tuple[str, Any]]
    path: str = "The table"

    @property
    def columns(self) -> dict[str, Column]:
        return {name: Column(place, kind) for place, (name, (kind, _)) in enumerate(self.cells.items())}

    def read(self, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.cells[name][1] for name in names})

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path}, row {line + 1}: {problem}.")


def inter_file(data: Data, user: str, item: str, rating: str | None, time: str | None) -> MemoryFile:
    """The rows, in columns of these names. One whose name is None is left out."""
    rows = data.interactions
    cells = {
        user: ("token", _ids(rows.users, rows.user_ids)),
        item: ("token", _ids(rows.items, data.catalogue.ids)),
    }
    numbers = ((rating, rows.ratings), (time, rows.times))
    return MemoryFile(
        cells | {name: ("float", values) for name, values in numbers if name and values is not None}
    )


def item_file(data: Data, item: str, separator: str) -> MemoryFile:
    """The catalogue, with its ids in the column `item` and `separator` between categories."""
    ids, titles = data.catalogue.ids, data.catalogue.titles
    texts = {"title": titles, "categories": [separator.join(each) for each in data.catalogue.categories]}
    described = {name: ("token_seq", cells) for name, cells in texts.items() if any(cells)}
    return MemoryFile({item: ("token", _ids(np.arange(len(ids)) + 1, ids)), **described} if described else {})


def content_digest(data: Data) -> str:
    """A hash of the rows and the catalogue."""
    rows, catalogue = data.interactions, data.catalogue
    arrays = [each for each in (rows.users, rows.items, rows.times, rows.ratings) if each is not None]
    texts = [rows.user_ids, catalogue.ids, catalogue.titles, catalogue.categories]
    digest = hashlib.sha256(json.dumps([*texts, [each.dtype.str for each in arrays]]).encode())
    for each in arrays:
        digest.update(each.tobytes())
    return digest.hexdigest()


def _ids(numbers: np.ndarray, ids: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(numbers - 1, pd.Index(ids, dtype=object))
