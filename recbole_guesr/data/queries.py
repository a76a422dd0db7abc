"""Who asks for a list, with which history, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.interactions import Histories, Interactions


def concatenated_ranges(starts: NDArray, lengths: NDArray) -> NDArray:
    """`range(start, start + length)` for each pair, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


@dataclass(frozen=True)
class Queries:
    """Query q is the history `items[offsets[q] : offsets[q + 1]]` of `users[q]`; user 0 is anyone new.

    Attributes:
        times: the time of each entry of `items`, oldest first. With None, the histories have just happened.
        at: when each query is asked, [n]. None stands for the end of the rows that a model has counted.
    """

    users: NDArray
    items: NDArray
    offsets: NDArray
    times: NDArray | None = None
    at: NDArray | None = None

    @classmethod
    def new(cls, histories: Sequence[NDArray]) -> "Queries":
        offsets = np.cumsum([0, *map(len, histories)])
        return cls(np.zeros(len(histories), np.int64), np.concatenate([offsets[:0], *histories]), offsets)

    @classmethod
    def known(cls, histories: Histories, times: NDArray | None = None) -> "Queries":
        """A query for each user number."""
        return cls(np.arange(len(histories.offsets) - 1), *histories, times)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: NDArray) -> "Queries":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        entries = concatenated_ranges(starts, lengths)
        return Queries(
            self.users[rows],
            self.items[entries].astype(np.int64),
            np.append(0, lengths.cumsum()),
            None if self.times is None else self.times[entries],
            None if self.at is None else self.at[rows],
        )

    def owners(self) -> NDArray:
        """The query of each entry of `items`."""
        return np.arange(len(self)).repeat(np.diff(self.offsets))

    def padded(self, max_length: int) -> tuple[NDArray, NDArray]:
        """Each history's latest items, padded on the right, and their number. -> [n, width], [n]."""
        lengths = np.diff(self.offsets).clip(max=max_length)
        filled = np.arange(lengths.max()) < lengths[:, None]
        sequences = np.zeros(filled.shape, np.int64)
        sequences[filled] = self.items[concatenated_ranges(self.offsets[1:] - lengths, lengths)]
        return sequences, lengths


@dataclass(frozen=True, eq=False)
class SplitRows:
    """Every row, by user and then time, with its part. `by_time` says that the parts are periods."""

    rows: Interactions
    parts: NDArray
    by_time: bool

    @cached_property
    def offsets(self) -> NDArray:
        return self.rows.histories().offsets

    def queries(self, users: NDArray, part: int, live_rows: NDArray) -> Queries:
        """The users' rows of the parts before `part`, which are all that a query of that part may see.

        Where `live_rows` is not 0, the query is asked at that row's time, with every row before it. Any other
        is asked when its period begins or, where the parts are no periods, right after its last row.
        """
        starts, live = self.offsets[users], live_rows > 0
        lengths = np.where(live, live_rows, self.offsets[users + 1]) - starts
        entries, owners = concatenated_ranges(starts, lengths), np.arange(len(users)).repeat(lengths)
        seen = (self.parts[entries] < part) | live[owners]
        entries, offsets = entries[seen], np.searchsorted(owners[seen], np.arange(len(users) + 1))
        times = self.rows.times
        if self.by_time:
            at = np.where(live, times[live_rows], self._ends[part])
        else:
            at = np.append(times[:1], times[entries])[offsets[1:]]
        return Queries(users, self.rows.items[entries], offsets, times[entries], at)

    @cached_property
    def _ends(self) -> dict[int, NDArray]:
        return {part: self.rows.times[self.parts < part].max() for part in (1, 2)}
