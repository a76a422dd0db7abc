"""A block of queries, and its exact top k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.interactions import Histories
from recbole_guesr.data.queries import concatenated_ranges
from recbole_guesr.ranking import Filter, Lists

SCORES_AT_ONCE = 1 << 25


@dataclass(frozen=True)
class Queries:
    """Query q is the history `items[offsets[q] : offsets[q + 1]]` of `users[q]`; user 0 is anyone new."""

    users: np.ndarray
    items: np.ndarray
    offsets: np.ndarray

    @classmethod
    def new(cls, histories: Sequence[np.ndarray]) -> "Queries":
        offsets = np.cumsum([0, *map(len, histories)])
        return cls(np.zeros(len(histories), np.int64), np.concatenate([offsets[:0], *histories]), offsets)

    @classmethod
    def known(cls, histories: Histories) -> "Queries":
        """A query for each user number."""
        return cls(np.arange(len(histories.offsets) - 1), *histories)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: np.ndarray) -> "Queries":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        items = self.items[concatenated_ranges(starts, lengths)].astype(np.int64)
        return Queries(self.users[rows], items, np.append(0, lengths.cumsum()))

    def owners(self) -> np.ndarray:
        """The query of each entry of `items`."""
        return np.arange(len(self)).repeat(np.diff(self.offsets))

    def padded(self, max_length: int) -> tuple[Tensor, Tensor]:
        """Each history's latest items, padded on the right, and their number. -> [n, width], [n]."""
        lengths = np.diff(self.offsets).clip(max=max_length)
        filled = np.arange(lengths.max()) < lengths[:, None]
        sequences = np.zeros(filled.shape, np.int64)
        sequences[filled] = self.items[concatenated_ranges(self.offsets[1:] - lengths, lengths)]
        return torch.from_numpy(sequences), torch.from_numpy(lengths)


def rank_exactly(
    score: Callable[[Queries], Tensor], n_items: int, queries: Queries, rules: Filter, k: int
) -> Lists:
    """Score every item, for as many queries at a time as `SCORES_AT_ONCE` allows."""
    parts = min(-(-len(queries) * n_items // SCORES_AT_ONCE), len(queries))
    if parts == 1:
        return rules.best(score(queries), k)
    blocks = np.array_split(np.arange(len(queries)), parts)
    scores, items = zip(*(rules[rows].best(score(queries[rows]), k) for rows in blocks), strict=True)
    return Lists(torch.cat(scores), torch.cat(items))
