"""Lists from a model's scores and its evidence, in the order that evaluation gives them."""

from dataclasses import dataclass

import numpy as np
import torch

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import CANDIDATES
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.serving.search import Scorer, in_parts

_SPARE = 32  # candidates that a call's filters may take out before a list runs short


@dataclass(frozen=True)
class Reranking:
    """A call's filters apply after the ranker has chosen its candidates, so they never change the order."""

    scorer: Scorer
    reranker: Reranker

    def best(self, queries: Queries, rules: Filter, k: int) -> Lists:
        return in_parts(self._best, len(self.reranker.hidden.items), queries, rules, k)

    def _best(self, queries: Queries, rules: Filter, k: int) -> Lists:
        """Every item is put in order only for the queries that run out of their best candidates."""
        base = self.scorer.scores(queries).numpy()
        if k > CANDIDATES or rules.allowed is not None:
            return rules.best(self.reranker.scores(queries, base), k)
        ranked = self.reranker.best(queries, base, min(k + _SPARE, CANDIDATES))
        lists = rules.best_of(ranked.items, ranked.scores, k)
        if len(rows := np.flatnonzero(lists.scores[:, -1] == -torch.inf)):
            scores = self.reranker.scores(queries[rows], base[rows])
            lists.scores[rows], lists.items[rows] = rules[rows].best(scores, k)
        return lists
