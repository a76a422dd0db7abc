"""A call's `exclude_seen`, `allow`, `exclude` and `categories`, and the filter that they give each block."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from recbole_guesr.cells import terminal_safe
from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.ranking import Filter
from recbole_guesr.serving.descriptions import Descriptions, category_key
from recbole_guesr.serving.ids import IdMap, as_texts, by_query, check_keys, listing, switch
from recbole_guesr.serving.notices import Notice

_NO_ITEMS = np.empty(0, np.int64)


class Both(NamedTuple):
    """A filter for all queries, or None, and one for each. The command's flags can give both at once."""

    common: Any
    own: Any


@dataclass(frozen=True)
class Rules:
    """The items for all queries, and those for some by their labels. A query must pass both."""

    exclude_seen: bool
    allowed: NDArray | None
    allowed_for: dict[str, NDArray]
    excluded: NDArray | None
    excluded_for: dict[str, NDArray]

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


@dataclass(frozen=True)
class RuleReader:
    """A dict's keys are among the `labels`. What cannot be used is added to `notices`."""

    items: IdMap
    descriptions: Descriptions
    labels: Container[str]
    notices: list[Notice]

    def rules(self, exclude_seen: Any, allow: Any, exclude: Any, categories: Any) -> Rules:
        hide = switch("exclude_seen", exclude_seen)
        allowed, allowed_for = self._read(allow, "allow", self._item_reader)
        members, members_for = self._read(categories, "categories", self._category_reader)
        if members is not None:
            allowed = members if allowed is None else np.intersect1d(allowed, members)
        for label, own in members_for.items():
            allowed_for[label] = np.intersect1d(allowed_for[label], own) if label in allowed_for else own
        return Rules(hide, allowed, allowed_for, *self._read(exclude, "exclude", self._item_reader))

    def _read(
        self, value: Any, name: str, reader: Callable[[list[str], str], Callable[[list[str]], NDArray]]
    ) -> tuple[NDArray | None, dict[str, NDArray]]:
        """The items for all queries, and those for each. `reader` checks every name that was given."""
        if value is None:
            return None, {}
        common, own = value if isinstance(value, Both) else (None, value)
        each = by_query(own, name, floats=self.items.floats)
        if each is None:
            common, each = own, {}
        texts = None if common is None else as_texts(common, name, floats=self.items.floats)
        check_keys(each, self.labels, name, self.notices)
        items_of = reader([*chain(texts or (), *each.values())], name)
        return (
            None if texts is None else np.unique(items_of(texts)),
            {label: items_of(names) for label, names in each.items()},
        )

    def _item_reader(self, ids: list[str], name: str) -> Callable[[list[str]], NDArray]:
        self.items.note_unknown(ids, name, self.notices)
        return self.items.known

    def _category_reader(self, names: list[str], _: str) -> Callable[[list[str]], NDArray]:
        members, names = self.descriptions.members, list(dict.fromkeys(names))
        if not members:
            raise UserError("This model has no categories. Train it with an --items table that has them.")
        if unknown := [name for name in names if category_key(name) not in members]:
            if len(unknown) == len(names):
                known = map(terminal_safe, set(chain(*self.descriptions.categories)))
                raise UserError(f"Unknown category {listing(unknown)}.{suggestion(unknown[0][:200], known)}")
            message = f"Skipped unknown category {listing(unknown)}."
            self.notices.append(Notice(message, "unknown_categories", unknown))
        union = cache(partial(_union, members))  # queries with the same categories share one array
        return lambda names: union(frozenset(map(category_key, names)))


def _union(members: dict[str, NDArray], keys: frozenset[str]) -> NDArray:
    return np.unique(np.concatenate([_NO_ITEMS, *(members.get(key, _NO_ITEMS) for key in keys)]))
