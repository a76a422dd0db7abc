"""A call's `exclude_seen`, `allow` and `exclude`, and the filter that they give each block of its queries."""

import warnings
from collections.abc import Container
from itertools import chain
from typing import Any

import numpy as np
import torch

from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.ranking import Filter
from recbole_guesr.serving.ids import IdMap, as_texts, by_query, listing

_NO_ITEMS = np.empty(0, np.int64)


class Rules:
    """`allow` and `exclude` hold for all queries, or are dicts whose keys are among the `labels`."""

    def __init__(
        self, items: IdMap, labels: Container[str], exclude_seen: Any, allow: Any, exclude: Any
    ) -> None:
        if not isinstance(exclude_seen, int | np.bool_) or exclude_seen not in (True, False):
            raise UserError(f"exclude_seen={exclude_seen!r:.60}: it should be True or False, with no quotes.")
        self.exclude_seen = bool(exclude_seen)
        self.allowed, self.allowed_for = _read(allow, "allow", items, labels)
        self.excluded, self.excluded_for = _read(exclude, "exclude", items, labels)

    def filter(self, labels: list[str], seen: list[Queries]) -> Filter:
        """For a block of queries. Each of `seen` lists some items that each of those queries has had."""
        hidden = list(seen) if self.exclude_seen else []
        if self.excluded_for:
            hidden.append(Queries.new([self.excluded_for.get(label, _NO_ITEMS) for label in labels]))
        rows = np.concatenate([_NO_ITEMS, *(each.owners() for each in hidden)])
        items = np.concatenate([_NO_ITEMS, *(each.items for each in hidden)])
        return Filter(
            hidden=(torch.from_numpy(rows), torch.from_numpy(items)),
            excluded=torch.from_numpy(np.append(0, _NO_ITEMS if self.excluded is None else self.excluded)),
            allowed=None if self.allowed is None else torch.from_numpy(self.allowed),
            confined={
                row: torch.from_numpy(self.allowed_for[label])
                for row, label in enumerate(labels)
                if label in self.allowed_for
            },
        )


def _read(
    value: Any, name: str, items: IdMap, labels: Container[str]
) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
    """The items for all queries, or else those for each."""
    if value is None:
        return None, {}
    each = by_query(value, name)
    if each is None:
        texts = as_texts(value, name)
        items.warn_of_unknown(texts, name)
        return np.unique(items.known(texts)), {}
    if strays := [key for key in each if key not in labels]:
        problem = f"The keys of {name} name queries, but there is no query {listing(strays)}."
        if len(strays) == len(each):
            raise UserError(f"{problem} To filter every query alike, give a list of items.")
        warnings.warn(problem, stacklevel=4)
    items.warn_of_unknown(chain(*each.values()), name)
    return None, {key: items.known(texts) for key, texts in each.items()}
