"""A block of queries, and the items that they may not be given."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.sequence.packing import concatenated_ranges


@dataclass(frozen=True)
class Queries:
    """Query q is the history `items[offsets[q] : offsets[q + 1]]` of `users[q]`; user 0 is anyone new.

    Attributes:
        times: the time of each entry of `items`, oldest first. With None, the histories have just happened.
        at: when each query is asked, [n]. None stands for the end of the counted rows.
    """

    users: NDArray
    items: NDArray
    offsets: NDArray
    times: NDArray | None = None
    at: NDArray | None = None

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


class Hidden(NamedTuple):
    """What a query may not be given: its history's items if `seen`, and the `items` marked True, [items]."""

    seen: bool
    items: NDArray
