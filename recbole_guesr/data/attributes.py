"""The items' titles and categories, from a data set's .item file."""

import re
from collections.abc import Container, Sequence
from logging import getLogger

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from recbole_guesr.data.atomic import AtomicFile
from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.errors import UserError, suggestion

_USUAL_NAMES = ("categories", "category", "genres", "genre", "class", "tags", "brand")
_TITLE_NAMES = ("title", "movie_title", "book_title", "item_name", "product_name", "name")


def read_catalogue(
    file: AtomicFile, item_field: str, attribute_field: str, separator: str, only: Sequence[str] | None = None
) -> Catalogue:
    """The file's items in its own order, each with the first title and the first categories given for it.

    Args:
        file: the .item file.
        item_field: its column of ids.
        attribute_field: the column whose values are the categories, or "auto".
        separator: what stands between the values of a token_seq cell.
        only: the ids to read, or None for all.
    """
    if item_field not in file.columns:
        raise UserError(f"{file.path} has no {item_field} column. --attribute_field=None ignores the file.")
    tokens = [name for name, column in file.columns.items() if column.type in ("token", "token_seq")]
    usable = {name.lower(): name for name in tokens if name != item_field}
    title = next((usable[name] for name in _TITLE_NAMES if name in usable), None)
    attribute = _choose_attribute(file, attribute_field, usable)
    names = [name for name in dict.fromkeys((item_field, title, attribute)) if name]
    table = file.read(names, strict=False)
    if only is not None:
        table = table[table[item_field].isin(only)]
    table = table.astype(object).groupby(item_field, sort=False).first()
    titles, cells = (
        [text if isinstance(text, str) else "" for text in table[name]] if name else [""] * len(table)
        for name in (title, attribute)
    )
    several = attribute is not None and file.columns[attribute].type == "token_seq"
    values = {
        cell: tuple(split_values(cell, separator)) if several else (cell,) for cell in set(cells) - {""}
    }
    if values:
        getLogger().info(
            "Item attribute: %s, with %s values", attribute, f"{len(set().union(*values.values())):,}"
        )
    return Catalogue(table.index.tolist(), titles, [values.get(cell, ()) for cell in cells])


def arrange(catalogue: Catalogue, item_ids: Sequence[str], withheld: Container[str] = ()) -> Catalogue:
    """`item_ids` in that order, described or not, and then the catalogue's others but `withheld`."""
    titles = dict(zip(catalogue.ids, catalogue.titles, strict=True))
    categories = dict(zip(catalogue.ids, catalogue.categories, strict=True))
    ids = list(dict.fromkeys([*item_ids, *(item for item in catalogue.ids if item not in withheld)]))
    return Catalogue(ids, [titles.get(item, "") for item in ids], [categories.get(item, ()) for item in ids])


def attribute_values(catalogue: Catalogue, n_items: int) -> pd.Index:
    """The category of each column of `attribute_matrix`."""
    return pd.Index(sorted(set().union(*catalogue.categories[: n_items - 1])), object)


def attribute_matrix(catalogue: Catalogue, n_items: int) -> csr_matrix | None:
    """Which item has which category, as 0/1; None if none has any. -> [n_items, values], in sorted order.

    `n_items` counts the padding item, whose row comes first. The catalogue's later items play no part.
    """
    held = catalogue.categories[: n_items - 1]
    distinct = attribute_values(catalogue, n_items)
    codes = distinct.get_indexer(pd.Index([value for each in held for value in each], object))
    if not len(codes):
        return None
    items = np.repeat(np.arange(1, n_items), [len(each) for each in held])
    return csr_matrix((np.ones(len(codes), np.float32), (items, codes)), (n_items, len(distinct))).sign()


def split_values(cell: str, separator: str) -> list[str]:
    """The values in `a b`, in `Local Services, Pets` or in `'Toys, Games', "Kids' Bikes"`."""
    value = rf"""\s*(?:'(.*?)'|"(.*?)"|(.*?))\s*(?:{re.escape(separator)}|$)"""
    return [text for groups in re.findall(value, cell) if (text := "".join(groups))]


def _choose_attribute(file: AtomicFile, field: str, usable: dict[str, str]) -> str | None:
    """`usable` holds the token columns but the id, by their names in lower case."""
    if field == "auto":
        lone = [name for name in usable if len(usable) == 1 and name not in _TITLE_NAMES]
        return next((usable[name] for name in (*_USUAL_NAMES, *lone) if name in usable), None)
    if field.lower() not in usable:
        raise UserError(f"{file.path} has no token column '{field}'.{suggestion(field, usable.values())}")
    return usable[field.lower()]
