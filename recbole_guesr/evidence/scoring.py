"""One order of the items for a query: the candidates by the ranker, and then the rest by the network."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import (
    CANDIDATES,
    QUERIES_AT_ONCE,
    Hidden,
    candidates_and_inputs,
    finite,
)
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.ranking import Lists

# Taken from the sorted scores, so that no two are equal and every way of sorting them agrees.
_TIE_BREAKS = np.arange(CANDIDATES, dtype=np.float32) * 2**-14


@dataclass(frozen=True, eq=False)
class Evidence:
    """Both calls take the `queries`, a model's `base` scores for them [n, items], and what is `hidden`.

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
            scores, items = self._candidates(queries, base, hidden, cross_fitted)
        else:
            scores, items = self.scores(queries, base, hidden, cross_fitted).sort(
                descending=True, stable=True
            )
        return Lists(scores[:, :k], items[:, :k])

    def scores(self, queries: Queries, base: NDArray, hidden: Hidden, cross_fitted: bool = False) -> Tensor:
        """A score for every item, which is -inf for the hidden. -> [n, items]."""
        ranked = self._candidates(queries, base, hidden, cross_fitted)
        scores = torch.tensor(finite(base))
        scores[np.diff(queries.offsets) == 0] = torch.from_numpy(self.counts.popular_now)
        scores -= scores.amax(dim=1, keepdim=True)
        scores += ranked.scores[:, -1:] - 1
        scores.scatter_(1, ranked.items, ranked.scores)
        scores[:, 0] = scores[:, hidden.items] = -torch.inf
        if hidden.seen:
            scores[queries.owners(), queries.items.astype(np.int64)] = -torch.inf
        return scores

    def _candidates(
        self, queries: Queries, base: NDArray | Shortlist, hidden: Hidden, cross_fitted: bool
    ) -> Lists:
        """The candidates, best first. [n, `CANDIDATES`]."""
        items = np.zeros((len(queries), CANDIDATES), np.int64)
        scores, lengths = np.zeros(items.shape, np.float32), np.diff(queries.offsets)
        if not lengths.all():
            popular = self.counts.by_demand[~hidden.items[self.counts.by_demand]][:CANDIDATES]
            items[lengths == 0, : len(popular)] = popular
            scores[lengths == 0, : len(popular)] = np.log1p(self.counts.popular_now[popular])
        known = np.flatnonzero(lengths)
        for start in range(0, len(known), QUERIES_AT_ONCE):
            rows = known[start : start + QUERIES_AT_ONCE]
            block = slice(start, start + QUERIES_AT_ONCE) if len(known) == len(queries) else rows  # no copy
            found, inputs = candidates_and_inputs(self.counts, queries[rows], base[block], hidden)
            held_out = queries.users[rows] if cross_fitted else None
            values = self.ranker.scores(torch.from_numpy(inputs), held_out).numpy()
            order = np.argsort(np.where(found, -values, np.inf))
            items[rows], scores[rows] = (np.take_along_axis(each, order, axis=1) for each in (found, values))
        scores = np.where(items, scores - _TIE_BREAKS, -np.inf)
        return Lists(torch.from_numpy(scores), torch.from_numpy(items))
