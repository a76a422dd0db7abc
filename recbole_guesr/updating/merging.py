"""A model's rows and catalogue, with new ones added and some users taken out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.data.future import order_in_visit
from recbole_guesr.data.interactions import Catalogue, Data, Histories, Interactions
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.updating import arrivals

NO_ITEMS = Catalogue([], [], [])


@dataclass(frozen=True, eq=False)
class Merged:
    """Users and items keep their order. New ones follow as they first appear, and items without rows last.

    Attributes:
        n_with_rows: how many of the catalogue's items have a row.
        trained, added: which rows the model's weights have learned from, and which are new, [rows].
        filtered_out: each user's items in the rows that a filter dropped.
        former_users, former_items: the number that each had in the old file, or 0, [1 + users], [1 + items].
    """

    data: Data
    n_with_rows: int
    trained: NDArray
    added: NDArray
    filtered_out: Histories
    former_users: NDArray
    former_items: NDArray


def merge(
    file: ModelFile, table: Data | None, listed: Catalogue, timed: bool, forget: Collection[str]
) -> Merged:
    """Add a `table` of rows and the `listed` items. `timed`: the file and the table both have times."""
    old, before, of_rows = file.rows(), file.catalogue(), table.catalogue if table else NO_ITEMS
    item_ids = list(dict.fromkeys([*before.ids, *of_rows.ids, *listed.ids]))
    arriving = _numbered_after(old, item_ids, table) if table else old[:0]
    passed = arrivals.pass_filter(arriving, file.settings)
    new = _in_place(file, old, arriving[passed], item_ids, timed)
    rows, stays = _joined(old, new), np.ones(len(new.user_ids) + 1, bool)
    stays[_numbers(rows.user_ids, forget)] = False
    order = np.lexsort((rows.times, rows.users))
    order = order[stays[rows.users[order]]]
    if keep := file.settings["rm_dup_inter"]:
        order = order[~pd.DataFrame({0: rows.users[order], 1: rows.items[order]}).duplicated(keep=keep)]

    # Only now is it known who has a row. Those who had one come first, so their numbers seldom change.
    users = _in_order(rows.users[order], old.users, len(old.user_ids), new.users)
    users = users[stays[users] | (users == 0)]
    with_rows = _in_order(rows.items[order], old.items, file.n_with_rows, new.items)
    offered = _numbers(item_ids, [*_with_text(before), *_with_text(listed)])
    items, n_items = np.append(with_rows, np.setdiff1d(offered, with_rows)), len(item_ids) + 1
    user_numbers, item_numbers = _inverse(users, len(stays)), _inverse(items, n_items)
    order = order[user_numbers[rows.users[order]].argsort(kind="stable")]
    renumbered = replace(
        rows[order],
        user_ids=[rows.user_ids[number - 1] for number in users[1:]],
        users=user_numbers[rows.users[order]],
        items=item_numbers[rows.items[order]],
    )
    (earlier_items, offsets), dropped = file.filtered_out, arriving[~passed]
    pairs = (
        user_numbers[np.append(np.arange(len(offsets) - 1).repeat(np.diff(offsets)), dropped.users)],
        _inverse(with_rows, n_items)[np.append(earlier_items, dropped.items)],
    )
    # A row that comes late, or again, must not bring back an old title.
    is_news = np.isin(_numbers(item_ids, of_rows.ids), _moved_on(old, new, n_items))
    sources = of_rows, before, of_rows.at(np.flatnonzero(is_news)), listed
    return Merged(
        Data(renumbered, _described([item_ids[number - 1] for number in items[1:]], sources)),
        n_with_rows=len(with_rows) - 1,
        trained=np.pad(file.trained, (0, len(new)))[order],
        added=order >= len(old),
        filtered_out=Histories.of_pairs(*pairs, len(users), len(with_rows)),
        former_users=np.where(users <= len(old.user_ids), users, 0),
        former_items=np.where(items <= file.n_with_rows, items, 0),
    )


def _numbered_after(old: Interactions, item_ids: list[str], table: Data) -> Interactions:
    rows = table.interactions
    user_ids = list(dict.fromkeys([*old.user_ids, *rows.user_ids]))
    return replace(
        rows,
        user_ids=user_ids,
        users=_numbers(user_ids, rows.user_ids)[rows.users - 1],
        items=_numbers(item_ids, table.catalogue.ids)[rows.items - 1],
    )


def _numbers(ids: list[str], wanted: Iterable[str]) -> NDArray:
    """From 1, and 0 for an unknown id."""
    return pd.Index(ids, object).get_indexer(pd.Index(list(wanted), object)) + 1


def _in_place(
    file: ModelFile, old: Interactions, rows: Interactions, item_ids: list[str], timed: bool
) -> Interactions:
    """Those of `rows` that are new, in time order, with times like the `old` ones."""
    if not len(rows):
        return rows
    rows = rows[rows.times.argsort(kind="stable")]
    if not timed:
        return arrivals.by_order(old, rows)
    new = arrivals.by_time(old, rows)
    if file.settings["protocol"] != "future":
        return new
    # Training's order within a visit, but from the ids, so that it is the same whenever a row arrives.
    users, items = (
        pd.util.hash_array(np.array(["", *ids], object)) >> np.uint64(32) for ids in (new.user_ids, item_ids)
    )
    return new[np.lexsort((order_in_visit(users[new.users], items[new.items]), new.times))]


def _joined(old: Interactions, new: Interactions) -> Interactions:
    ratings = old.ratings
    if ratings is not None:
        more = np.full(len(new), np.nan) if new.ratings is None else new.ratings
        ratings = np.append(ratings, more.astype(ratings.dtype))
    times = np.append(old.times, new.times) if len(new) else old.times
    return Interactions(
        new.user_ids, np.append(old.users, new.users), np.append(old.items, new.items), times, ratings
    )


def _moved_on(old: Interactions, new: Interactions, n_items: int) -> NDArray:
    """The items with a new row that no old row of theirs follows."""
    lasts = np.full(n_items, old.times.min())
    np.maximum.at(lasts, old.items, old.times)
    return new.items[new.times >= lasts[new.items]]


def _described(ids: list[str], sources: Collection[Catalogue]) -> Catalogue:
    """A later source's title or categories replace an earlier one's, unless they are empty."""
    titles, categories = (
        {
            item: cell
            for each in sources
            for item, cell in zip(each.ids, getattr(each, name), strict=True)
            if cell
        }
        for name in ("titles", "categories")
    )
    return Catalogue(ids, [titles.get(item, "") for item in ids], [categories.get(item, ()) for item in ids])


def _with_text(catalogue: Catalogue) -> list[str]:
    return [item for item, *texts in zip(*vars(catalogue).values(), strict=True) if any(texts)]


def _in_order(present: NDArray, earlier: NDArray, n_old: int, arriving: NDArray) -> NDArray:
    """0 to `n_old`, then the numbers as they first stand in `arriving`, less those that lost every row."""
    numbers = pd.unique(np.append(np.arange(n_old + 1), arriving))
    return numbers[np.isin(numbers, present) | ~np.isin(numbers, np.append(earlier, arriving))]


def _inverse(numbers: NDArray, size: int) -> NDArray:
    places = np.zeros(size, np.int64)
    places[numbers] = np.arange(len(numbers))
    return places
