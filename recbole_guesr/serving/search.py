"""From a block of queries to its top k, by scoring every item."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.ranking import Filter, Lists

SCORES_AT_ONCE = 1 << 25

Search = Callable[[Queries, Filter, int], Lists]
"""Turns a block of queries into their top k."""


class Scorer(Protocol):
    """A model's own scores, before any evidence. They cover all of a file's `item_ids`."""

    def scores(self, queries: Queries) -> Tensor:
        """Each query's score for every item. No history is empty. -> [n, items]."""

    def similarities(self, queries: Queries) -> Tensor:
        """The likeness of each query's one item to every item. -> [n, items]."""


def in_parts(search: Search, n_items: int, queries: Queries, rules: Filter, k: int) -> Lists:
    """Run a `search` that scores every item, for as many queries at a time as `SCORES_AT_ONCE` allows."""
    parts = min(-(-len(queries) * n_items // SCORES_AT_ONCE), len(queries))
    if parts == 1:
        return search(queries, rules, k)
    blocks = np.array_split(np.arange(len(queries)), parts)
    scores, items = zip(*(search(queries[rows], rules[rows], k) for rows in blocks), strict=True)
    return Lists(torch.cat(scores), torch.cat(items))


def rank_exactly(
    score: Callable[[Queries], Tensor], n_items: int, queries: Queries, rules: Filter, k: int
) -> Lists:
    return in_parts(lambda part, own, k: own.best(score(part), k), n_items, queries, rules, k)
