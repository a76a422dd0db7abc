"""A user's table in place of a data set's name."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.data.interactions import Data
from recbole_guesr.errors import UserError
from recbole_guesr.settings.literals import parse_value

TABLE_KEYS = ("items", *(option.name for option in fields(TableOptions)))
FRAME_NAME = "DataFrame"
_SWITCHES = {option.name for option in fields(TableOptions) if option.default is False}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx"}


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`settings` name the table again, as a file of settings can. There are none for a DataFrame."""

    name: str
    data: Data
    settings: dict[str, Any]

    def __repr__(self) -> str:
        return self.name


def names_table(dataset: Any, data_path: str | Path) -> bool:
    """Whether `dataset` is a DataFrame or a file, and not the name of a folder under `data_path`."""
    if dataset is None or isinstance(dataset, Table | pd.DataFrame):
        return isinstance(dataset, pd.DataFrame)
    if not isinstance(dataset, str | Path):
        raise UserError(f"dataset should be a name, a file or a DataFrame, not a {type(dataset).__name__}.")
    path = Path(dataset)
    is_name = str(dataset) == path.name
    if is_name and (Path(data_path) / path).is_dir():
        if path.suffix and path.is_file():
            raise UserError(
                f"{dataset} is both a file and a data set in {data_path}. Write ./{dataset} for the file."
            )
        return False
    if dataset == FRAME_NAME:
        raise UserError("These settings were made with a DataFrame. Pass it again, as dataset.")
    return path.is_file() or bool(_TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes})


def open_source(given: Mapping[str, Any]) -> Table:
    """Read the table that `dataset` and the `TABLE_KEYS` describe."""
    from recbole_guesr.conversion.reading import read_table  # imports DuckDB

    tables = {key: given[key] for key in ("dataset", "items") if given.get(key) is not None}
    options = {
        key: parse_value(key, given[key]) if key in _SWITCHES else given[key]
        for key in TABLE_KEYS[1:]
        if given.get(key) is not None
    }
    data = read_table(tables["dataset"], tables.get("items"), **options)
    paths = {key: str(Path(each).resolve()) for key, each in tables.items() if isinstance(each, str | Path)}
    name = Path(paths.get("dataset", FRAME_NAME)).name
    return Table(name, data, paths | options if len(paths) == len(tables) else {})
