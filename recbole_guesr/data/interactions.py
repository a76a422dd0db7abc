"""What a data set is in memory, wherever it came from."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Histories(NamedTuple):
    """User u's items, oldest first, are `items[offsets[u] : offsets[u + 1]]`."""

    items: NDArray
    offsets: NDArray

    @classmethod
    def of_pairs(cls, users: NDArray, items: NDArray, n_users: int, n_items: int) -> "Histories":
        """Each user's distinct items, by number. The counts include number 0, whose pairs are left out."""
        pairs = np.unique((users * n_items + items)[(users > 0) & (items > 0)])
        return cls(
            (pairs % n_items).astype(np.int32), np.searchsorted(pairs, np.arange(n_users + 1) * n_items)
        )


@dataclass(frozen=True, eq=False)
class Interactions:
    """Who had which item, and when. Users and items are numbered from 1, and 0 stands for none.

    Attributes:
        user_ids: user n has the id `user_ids[n - 1]`. The items' ids are in the `Catalogue`.
        users, items: each row's numbers, [rows].
        times: exact, as int64 or float64 in the data's own unit, [rows]. Equal times keep the rows' order.
        ratings: [rows], or None where the data has none.
    """

    user_ids: list[str]
    users: NDArray
    items: NDArray
    times: NDArray
    ratings: NDArray | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: NDArray | slice) -> "Interactions":
        ratings = None if self.ratings is None else self.ratings[rows]
        return replace(
            self, users=self.users[rows], items=self.items[rows], times=self.times[rows], ratings=ratings
        )

    def narrowed(self, rows: NDArray) -> "Interactions":
        """These rows without ratings, and with users and items as int32, which is all that counting needs."""
        users, items = (each.astype(np.int32)[rows] for each in (self.users, self.items))
        return Interactions(self.user_ids, users, items, self.times[rows])

    def histories(self) -> Histories:
        """The items of rows that stand by user and then by time."""
        return Histories(self.items, np.searchsorted(self.users, np.arange(len(self.user_ids) + 2)))


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Item n is described at place n - 1 of each list. Items without a row come last, so ids only grow.

    An item with no title has "", and one with no category has ().
    """

    ids: list[str]
    titles: list[str]
    categories: list[tuple[str, ...]]

    def at(self, places: Collection[int]) -> "Catalogue":
        """The items at these places, counted from 0."""
        return Catalogue(*([each[place] for place in places] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Data:
    """A user's table, read. `report` says what each column was taken to be."""

    interactions: Interactions
    catalogue: Catalogue
    report: dict[str, Any] = field(default_factory=dict)
