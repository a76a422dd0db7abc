"""One order of the items for a query: the candidates by the ranker, and then the rest by the network."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled.threads import in_threads
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import (
    CANDIDATES,
    QUERIES_AT_ONCE,
    Candidates,
    Hidden,
    choose,
    finite,
    ranker_inputs,
)
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.ranking import Lists

# Taken from the sorted scores, so that no two are equal and every way of sorting them agrees.
_TIE_BREAKS = np.arange(CANDIDATES, dtype=np.float32) * 2**-14


@dataclass(frozen=True, eq=False)
class Evidence:
    """Calls take the `queries`, a model's `base` scores for them [n, items], and what is `hidden`.

    A query with no history gets what is popular now, whatever `base` says. With `cross_fitted`, each query is
    scored by the fold that was fitted without its user, as a validation figure must be.
    """

    counts: Counts
    ranker: Ranker

    def best(
        self, queries: Queries, base: NDArray | Shortlist, hidden: Hidden, k: int, cross_fitted: bool = False
    ) -> Lists:
        """Each query's top `k`, or all items where there are fewer. A shortlist gives only candidates."""
        k = min(k, len(hidden.items))
        if k <= CANDIDATES or isinstance(base, Shortlist):
            scores, items = self.ranked(queries, self.candidates(queries, base, hidden), cross_fitted)
        else:
            scores, items = self.scores(queries, base, hidden, cross_fitted).sort(
                descending=True, stable=True
            )
        return Lists(scores[:, :k], items[:, :k])

    def scores(self, queries: Queries, base: NDArray, hidden: Hidden, cross_fitted: bool = False) -> Tensor:
        """A score for every item, which is -inf for the hidden. -> [n, items]."""
        ranked = self.ranked(queries, self.candidates(queries, base, hidden), cross_fitted)
        scores = torch.tensor(finite(base))
        scores[np.diff(queries.offsets) == 0] = torch.from_numpy(self.counts.popular_now)
        scores -= scores.amax(dim=1, keepdim=True)
        scores += ranked.scores[:, -1:] - 1
        scores.scatter_(1, ranked.items, ranked.scores)
        scores[:, 0] = scores[:, hidden.items] = -torch.inf
        if hidden.seen:
            scores[queries.owners(), queries.items.astype(np.int64)] = -torch.inf
        return scores

    def candidates(self, queries: Queries, base: NDArray | Shortlist, hidden: Hidden) -> Candidates:
        """The first half of `best`, and the only one that needs the model's scores."""
        shape, is_new = (len(queries), CANDIDATES), np.diff(queries.offsets) == 0
        items, network = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        if is_new.any():
            popular = self.counts.by_demand[~hidden.items[self.counts.by_demand]][:CANDIDATES]
            items[is_new, : len(popular)] = popular

        def fill(rows: NDArray) -> None:
            span = slice(rows[0], rows[-1] + 1)  # which needs no copy of the scores
            found = choose(self.counts, queries[rows], base[rows if is_new[span].any() else span], hidden)
            items[rows], network[rows] = found.items, found.network

        _in_blocks(fill, ~is_new)
        return Candidates(items, network)

    def ranked(self, queries: Queries, candidates: Candidates, cross_fitted: bool = False) -> Lists:
        """The candidates, best first. [n, `CANDIDATES`]."""
        items = candidates.items.copy()
        scores = np.log1p(self.counts.popular_now[items])

        def rank(rows: NDArray) -> None:
            inputs = ranker_inputs(self.counts, queries[rows], candidates[rows])
            values = self.ranker.scores(inputs, queries.users[rows] if cross_fitted else None)
            order = np.argsort(np.where(items[rows], -values, np.inf))
            order += CANDIDATES * np.arange(len(rows))[:, None]
            items[rows], scores[rows] = items[rows].take(order), values.take(order)

        _in_blocks(rank, (np.diff(queries.offsets) > 0) & (items[:, 0] > 0))
        return Lists(
            torch.from_numpy(np.where(items, scores - _TIE_BREAKS, -np.inf)), torch.from_numpy(items)
        )


def _in_blocks(work: Callable[[NDArray], None], chosen: NDArray) -> None:
    """Hand `work` the places that are true in `chosen`, a block at a time."""
    rows = np.flatnonzero(chosen)
    in_threads(
        work, [rows[start : start + QUERIES_AT_ONCE] for start in range(0, len(rows), QUERIES_AT_ONCE)]
    )
