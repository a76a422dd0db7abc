"""Item attributes from a data set's .item file."""

import re
from logging import getLogger

import numpy as np
import pandas as pd
from recbole.config import Config
from recbole.utils import FeatureType
from scipy.sparse import csr_matrix

from recbole_guesr.data.atomic import AtomicFile
from recbole_guesr.errors import UserError, suggestion

_USUAL_NAMES = ("categories", "category", "genres", "genre", "class", "tags", "brand")


def read_attributes(file: AtomicFile, config: Config, item_ids: dict[str, int]) -> csr_matrix | None:
    """Which item has which value of the attribute column, as 0/1. [items, values], values in sorted order.

    The file never changes the catalogue: its other items are ignored, and an item that it lacks
    has no value.
    """
    field = _choose_field(file, config)
    if field is None:
        return None
    item_field = config["ITEM_ID_FIELD"]
    table = file.read([item_field, field], strict=False).dropna().astype(object)
    table = table[table[item_field].isin(item_ids.keys())].drop_duplicates(item_field)
    values = table[field]
    if file.columns[field].type == FeatureType.TOKEN_SEQ:
        separator = config["attribute_separator"] or config["seq_separator"]
        values = values.map(lambda cell: split_values(cell, separator)).explode().dropna()
    if values.empty:
        return None
    codes, distinct = pd.factorize(values, sort=True)
    items = table[item_field].map(item_ids).loc[values.index]
    getLogger().info("Item attribute: %s, with %s values", field, f"{len(distinct):,}")
    counts = csr_matrix(
        (np.ones(len(codes), np.float32), (items, codes)), shape=(len(item_ids), len(distinct))
    )
    return counts.sign()


def split_values(cell: str, separator: str) -> list[str]:
    """The values in `a b`, in `Local Services, Pets` or in `'Toys, Games', "Kids' Bikes"`."""
    value = rf"""\s*(?:'(.*?)'|"(.*?)"|(.*?))\s*(?:{re.escape(separator)}|$)"""
    return [text for groups in re.findall(value, cell) if (text := "".join(groups))]


def _choose_field(file: AtomicFile, config: Config) -> str | None:
    field, item_field = config["attribute_field"], config["ITEM_ID_FIELD"]
    asked_for = field != "auto" and "attribute_field" in config.external_config_dict
    if field is None or not (asked_for or file.path.is_file()):
        return None
    if item_field not in file.columns:
        raise UserError(f"{file.path} has no {item_field} column. --attribute_field=None ignores the file.")
    tokens = (FeatureType.TOKEN, FeatureType.TOKEN_SEQ)
    usable = {name.lower(): name for name, column in file.columns.items() if column.type in tokens}
    del usable[item_field.lower()]
    if field == "auto":
        usual = (usable[name] for name in _USUAL_NAMES if name in usable)
        return next(usual, next(iter(usable.values())) if len(usable) == 1 else None)
    if field.lower() not in usable:
        raise UserError(f"{file.path} has no token column '{field}'.{suggestion(field, usable.values())}")
    return usable[field.lower()]
