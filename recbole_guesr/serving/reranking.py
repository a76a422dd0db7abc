"""Lists from a model's scores and its evidence, in the order that evaluation gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import CANDIDATES
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.serving.search import Scorer, in_parts

if TYPE_CHECKING:
    from recbole_guesr.serving.retrieval import ApproximateIndex

_SPARE = 32  # candidates that a call's exclusions may take out before a list runs short


@dataclass(frozen=True)
class Reranking:
    """The ranker chooses its candidates among the allowed items. Exclusions leave its order as it is."""

    scorer: Scorer
    reranker: Reranker

    def best(self, queries: Queries, rules: Filter, k: int) -> Lists:
        return in_parts(self._best, len(self.reranker.hidden.items), queries, rules, k)

    def through(self, index: "ApproximateIndex", queries: Queries, rules: Filter, k: int) -> Lists:
        """With the network's candidates from the index. Only a list that then runs short is exact."""
        if k > CANDIDATES:
            return self.best(queries, rules, k)
        ranked = self.reranker.best(queries, index.shortlist(queries, rules), CANDIDATES)
        return _filtered(ranked, rules, k, lambda rows: self.best(queries[rows], rules[rows], k))

    def _best(self, queries: Queries, rules: Filter, k: int) -> Lists:
        base = self.scorer.scores(queries).numpy()
        if rules.allowed is None and not rules.confined:
            return _ranked(self.reranker, queries, base, rules, k)
        lists = Lists(
            torch.full((len(queries), k), -torch.inf), torch.zeros(len(queries), k, dtype=torch.int64)
        )
        for rows, reranker in by_allowed_items(self.reranker, rules, len(queries)):
            scores, items = _ranked(reranker, queries[rows], base[rows], rules[rows], k)
            lists.scores[rows, : scores.shape[1]], lists.items[rows, : items.shape[1]] = scores, items
        return lists


def by_allowed_items(reranker: Reranker, rules: Filter, n: int) -> Iterator[tuple[NDArray, Reranker]]:
    """Each group of the n queries that may get the same items, with a ranker that hides all others."""
    if rules.allowed is not None:
        reranker = reranker.among(rules.allowed.numpy())
    groups: dict[bytes | None, list[int]] = {}
    for row in range(n):
        own = rules.confined[row].numpy().tobytes() if row in rules.confined else None
        groups.setdefault(own, []).append(row)
    for own, rows in groups.items():
        yield np.array(rows), reranker if own is None else reranker.among(rules.confined[rows[0]].numpy())


def _ranked(reranker: Reranker, queries: Queries, base: NDArray, rules: Filter, k: int) -> Lists:
    """Every item is put in order only for the queries that run out of their best candidates."""
    if k > CANDIDATES:
        return rules.best(reranker.scores(queries, base), k)
    ranked = reranker.best(queries, base, min(k + _SPARE, CANDIDATES))
    has_more = ranked.scores[:, -1] > -torch.inf
    return _filtered(
        ranked,
        rules,
        k,
        lambda rows: rules[rows].best(reranker.scores(queries[rows], base[rows]), k),
        has_more,
    )


def _filtered(
    ranked: Lists, rules: Filter, k: int, exactly: Callable[[NDArray], Lists], has_more: Tensor | bool = True
) -> Lists:
    """The top k that the rules leave. A list that runs short, while there may be more, is made `exactly`."""
    lists = rules.best_of(ranked.items, ranked.scores, k)
    if len(rows := np.flatnonzero((lists.scores[:, -1] == -torch.inf) & has_more)):
        scores, items = exactly(rows)
        lists.scores[rows, : scores.shape[1]], lists.items[rows, : items.shape[1]] = scores, items
    return lists
