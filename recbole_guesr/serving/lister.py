"""From queries and their filter to lists of item numbers, by the quickest way that the model allows."""

import warnings
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.clock import end_of
from recbole_guesr.data.queries import Queries
from recbole_guesr.ranking import MAX_SCREENED, Filter, Lists
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.model_file import BY_CLASS, ModelFile
from recbole_guesr.serving.rules import Rules
from recbole_guesr.serving.search import Scorer, Search, rank_exactly

if TYPE_CHECKING:
    from recbole_guesr.evidence.stored import Reranker
    from recbole_guesr.serving.retrieval import ApproximateIndex

# Below this many scores, screening saves less time than loading numba takes.
FEWEST_SCREENED = 1 << 27


class Lister:
    def __init__(self, file: ModelFile, scorer: Scorer, index: "ApproximateIndex | None") -> None:
        self.file, self.scorer, self._index = file, scorer, index
        self.n_items = len(file.item_ids) + 1
        self._rerankers: dict[bool, Reranker] = {}

    def search(self, n_queries: int, rules: Rules, k: int) -> Search:
        """The search for a call's blocks. A history with no item gets what is popular now."""
        return partial(self._or_popular, self._search(n_queries, rules, k))

    def similar(self, queries: Queries, rules: Filter, k: int) -> Lists:
        return rank_exactly(self._similarities, self.n_items, queries, rules, k)

    def has_history(self, queries: Queries) -> NDArray:
        """Which queries the model can score. The others get what is popular now."""
        reranker = self.file.reranker
        if self._telling is None or (reranker and queries.users.all()):
            return queries.offsets[1:] > queries.offsets[:-1]
        owners, telling = queries.owners(), self._telling[queries.items]
        if reranker:
            telling |= queries.users[owners] > 0
        return np.bincount(owners[telling], minlength=len(queries)) > 0

    @cached_property
    def _telling(self) -> NDArray | None:
        """Which items say something of whoever had them, or None if all do.

        Evidence needs a counted row or some text. A model that its own class scores needs a trained row.
        """
        file = self.file
        if file.reranker:
            return ~file.reranker.hidden.items
        if file.model["family"] in BY_CLASS:
            return np.bincount(file.histories.items[file.trained], minlength=self.n_items) > 0
        return None

    def reranker(self, exclude_seen: bool) -> "Reranker | None":
        """Under `future` and with no refit, the file's rows go on after those that were counted."""
        file, stored = self.file, self.file.reranker
        if stored and exclude_seen not in self._rerankers:
            if stored.counts.visits and file.times is not None:
                stored = stored.moved_to(end_of(file.times), file.n_with_rows)
            self._rerankers[exclude_seen] = stored.hiding_seen(exclude_seen)
        return self._rerankers.get(exclude_seen)

    @cached_property
    def popular(self) -> Tensor:
        """The scores for a history with no item. -> [1, items]."""
        if reranker := self.reranker(False):
            nothing = np.zeros((1, self.n_items), np.float32)
            return reranker.scores(Queries.new([np.empty(0, np.int64)]), nothing)
        with warnings.catch_warnings():  # importing scipy adds filters
            from recbole_guesr.evidence.baselines import recent_popularity  # imports numba

        return torch.from_numpy(recent_popularity(self.file.rows(), len(self.file.item_ids)))[None]

    def _search(self, n_queries: int, rules: Rules, k: int) -> Search:
        """An index's cells may hold none of a few allowed items."""
        is_confined = rules.allowed is not None or bool(rules.allowed_for)
        index = None if is_confined else self._index
        if reranker := self.reranker(rules.exclude_seen):
            from recbole_guesr.serving.reranking import Reranking  # imports numba

            reranking = Reranking(self.scorer, reranker)
            return partial(reranking.through, index) if index else reranking.best
        if index:
            return index.best
        is_worth_screening = k <= MAX_SCREENED and n_queries * self.n_items >= FEWEST_SCREENED
        if isinstance(self.scorer, GUESRScorer) and is_worth_screening and not is_confined:
            return self.scorer.screened
        return partial(rank_exactly, self.scorer.scores, self.n_items)

    def _or_popular(self, search: Search, queries: Queries, rules: Filter, k: int) -> Lists:
        has_items = self.has_history(queries)
        if has_items.all():
            return search(queries, rules, k)
        lists = rank_exactly(lambda part: self.popular.repeat(len(part), 1), self.n_items, queries, rules, k)
        if len(rows := np.flatnonzero(has_items)):
            lists.scores[rows], lists.items[rows] = search(queries[rows], rules[rows], k)
        return lists

    def _similarities(self, queries: Queries) -> Tensor:
        cosines = self.scorer.similarities(queries)
        if self.file.reranker:
            cosines[:, self.file.reranker.hidden.items] = -torch.inf
        return cosines
