"""GUESR on a large catalogue: fetch candidates for each interest from faiss, and rescore them exactly."""

import math
from typing import Any, cast

import faiss
import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.sequence.scoring import score_own_items, to_queries
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.search import rank_exactly

MAX_FETCH = 1_024  # for one interest; a query that needs more scores every item
_POINTS_PER_CELL = 40  # that k-means sees
_FIRST_MARGIN = 32
SHORTLISTED = 100


class ApproximateIndex:
    """An inverted file of the item vectors, at four bits a coordinate. A search looks in `probes` cells."""

    def __init__(self, scorer: GUESRScorer, probes: int) -> None:
        self.scorer = scorer
        count, size = scorer.item_vectors.shape
        cells = max(1, min(2 * math.isqrt(count), count // _POINTS_PER_CELL))
        layout = f"IVF{cells},PQ{size}x4fsr"
        self.index = cast(Any, faiss.index_factory(size, layout, faiss.METRIC_INNER_PRODUCT))
        self.index.cp.min_points_per_centroid, self.index.cp.max_points_per_centroid = 1, _POINTS_PER_CELL
        self.index.train(scorer.item_vectors.numpy())
        self.index.add(scorer.item_vectors.numpy())
        self.index.nprobe = min(probes, cells)

    def best(self, queries: Queries, rules: Filter, k: int) -> Lists:
        return self._best(queries, *self.scorer.encode(queries), rules, k)

    def shortlist(self, queries: Queries, rules: Filter) -> Shortlist:
        """What the evidence ranker takes in place of every item's score."""
        interests, users = self.scorer.encode(queries)
        best = self._best(queries, interests, users, rules, min(SHORTLISTED, self.index.ntotal))
        items = best.items.where(best.scores > -torch.inf, 0).numpy()
        return Shortlist(items, to_queries(interests, users), self.scorer.item_vectors)

    def _best(self, queries: Queries, interests: Tensor, users: Tensor, rules: Filter, k: int) -> Lists:
        """The fetch doubles until, by its stored vector, no other item of those cells can enter the top k."""
        lists = Lists(torch.empty(len(queries), k), torch.empty(len(queries), k, dtype=torch.int64))
        rows, fetch = np.arange(len(queries)), 2 * k + _FIRST_MARGIN
        while len(rows) and fetch <= MAX_FETCH:
            candidates, bounds = self._fetch(interests[:, rows] + users[rows], fetch)
            scores = score_own_items(
                to_queries(interests[:, rows], users[rows]), self.scorer.item_vectors, candidates
            )
            found = rules[rows].best_of(candidates, scores, k)
            lists.scores[rows], lists.items[rows] = found
            rows, fetch = rows[(found.scores[:, -1] < bounds).numpy()], 2 * fetch
        if len(rows):
            exact = rank_exactly(self.scorer.scores, self.index.ntotal, queries[rows], rules[rows], k)
            lists.scores[rows], lists.items[rows] = exact
        return lists

    def _fetch(self, vectors: Tensor, fetch: int) -> tuple[Tensor, Tensor]:
        """Candidates, and a bound on any other's score. [interests, n, d] -> [n, interests * fetch], [n].

        A score never exceeds the largest product of the item with an interest plus the user vector. A place
        left empty, or a candidate's second place, holds the padding item.
        """
        products, found = map(torch.from_numpy, self.index.search(vectors.flatten(0, 1).numpy(), fetch))
        candidates = torch.cat(found.split(vectors.shape[1]), dim=1).clamp(min=0).sort().values
        candidates[:, 1:] *= candidates[:, 1:] != candidates[:, :-1]
        return candidates, products[:, -1].view(vectors.shape[:2]).amax(0)
