"""The counts and their ranker as a model holds them, in evaluation and in a model file alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.interactions import Catalogue, Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import Candidates, Hidden
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.fitting import Ask, fit
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.scoring import Evidence
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.ranking import Lists
from recbole_guesr.sequence.kernels.catalogue import catalogue_scores

ENTRY = "evidence"


@dataclass(eq=False)
class Reranker:
    """Its arrays cover the whole catalogue, with the items that have no row.

    Attributes:
        hidden: what is no candidate.
        vectors: the model's item vectors, guessed from text for the items that it never saw; or None.
        numbers: each item's number in `counts`, which go by sorted id; None where that changes nothing.
            A data set numbers the items that sell later ahead of the never-sold, and no tie must tell that.
    """

    counts: Counts
    ranker: Ranker
    hidden: Hidden
    vectors: Tensor | None
    numbers: NDArray | None

    @classmethod
    def of(
        cls,
        rows: Interactions,
        catalogue: Catalogue,
        ranker: Ranker,
        *,
        candidates: NDArray,
        vectors: Tensor | None,
        visits: bool,
        ids_only: bool,
        exclude_seen: bool,
    ) -> "Reranker":
        """`candidates` and `vectors` are by item number, and may end before the catalogue does."""
        order = sorted(range(len(catalogue.ids)), key=catalogue.ids.__getitem__)
        items = np.append(0, np.add(order, 1))
        numbers, size = items.argsort(), len(items)
        is_sorted = (numbers == np.arange(size)).all()
        by_id = rows if is_sorted else replace(rows, items=numbers.astype(np.int32)[rows.items])
        counts = Counts.of(by_id, catalogue.at(order), visits=visits, ids_only=ids_only)
        hidden = Hidden(exclude_seen, ~np.pad(candidates, (0, size - len(candidates))))
        if vectors is not None:
            padded = np.pad(vectors.float().numpy(), ((0, size - len(vectors)), (0, 0)))
            vectors = torch.from_numpy(counts.vectors_from_text(padded[items])[numbers])
        return cls(counts, ranker, hidden, vectors, None if is_sorted else numbers)

    def stored(self) -> dict[str, Any]:
        """Tensors and plain values, which `from_stored` reopens."""
        return {
            "counts": {name: torch.from_numpy(array) for name, array in self.counts.arrays().items()},
            "ranker": self.ranker._asdict(),
            "exclude_seen": self.hidden.seen,
            "hidden": torch.from_numpy(self.hidden.items),
            "vectors": self.vectors,
            "numbers": None if self.numbers is None else torch.from_numpy(self.numbers),
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Reranker":
        """ValueError if the parts do not fit each other: the kernels check no index."""
        reranker = cls(
            Counts.from_arrays({name: each.cpu().numpy() for name, each in stored["counts"].items()}),
            Ranker(**{name: each.cpu() for name, each in stored["ranker"].items()}),
            Hidden(stored["exclude_seen"], stored["hidden"].cpu().numpy()),
            None if stored["vectors"] is None else stored["vectors"].cpu(),
            None if stored["numbers"] is None else stored["numbers"].cpu().numpy(),
        )
        counts, hidden, vectors = reranker.counts, reranker.hidden.items, reranker.vectors
        if not (
            counts.rows.shape == counts.repeats.shape == counts.lateness.shape == hidden.shape
            and hidden.dtype == bool
            and counts.period > 0
            and (
                reranker.numbers is None or np.array_equal(np.sort(reranker.numbers), np.arange(len(hidden)))
            )
            and (vectors is None or len(vectors) == len(hidden))
            and [each.shape for each in reranker.ranker] == [each.shape for each in Ranker.plain()]
            and all(each.isfinite().all() for each in reranker.ranker)
        ):
            raise ValueError("the parts of its evidence do not fit each other")
        return reranker

    def hiding_seen(self, seen: bool) -> "Reranker":
        """The same, but that a history's own items are hidden, or are candidates."""
        return replace(self, hidden=self.hidden._replace(seen=seen))

    def among(self, items: NDArray) -> "Reranker":
        """The same, but that no other item is a candidate."""
        hidden = np.ones_like(self.hidden.items)
        hidden[items] = self.hidden.items[items]
        return replace(self, hidden=self.hidden._replace(items=hidden))

    def moved_to(self, end: float, n_with_rows: int) -> "Reranker":
        """The same, for the period that begins at `end`, by when the first `n_with_rows` items have a row.

        The counts may stop earlier. Without this, every query at `end` would pass for a live one.
        """
        hidden = self.hidden.items.copy()
        hidden[1 : n_with_rows + 1] = False
        return replace(self, counts=replace(self.counts, end=end), hidden=self.hidden._replace(items=hidden))

    def base_by_vectors(self, queries: Tensor) -> NDArray:
        """The scores of a model that asks with vectors. [interests, n, d] -> [n, items]."""
        assert self.vectors is not None
        return catalogue_scores(queries.float(), self.vectors.to(queries.device)).cpu().numpy()

    def base_by_scores(self, scores: Tensor) -> NDArray:
        """Any other model's scores, with none for an item that has no counted row. -> [n, items].

        That such an item has a score at all would tell the ranker that it gets a row later.
        """
        padded = np.pad(scores.float().cpu().numpy(), ((0, 0), (0, len(self.counts.rows) - scores.shape[1])))
        padded[:, self._by_item(self.counts.rows) == 0] = -np.inf
        return padded

    def fit(self, ask: Ask, relevant: tuple[NDArray, NDArray], seed: int, ignored: Sequence[str]) -> None:
        """Fit the ranker. The arguments are those of `fitting.fit`, with `ask` calling `candidates`."""

        def by_id(places: NDArray) -> tuple[Queries, Candidates]:
            queries, candidates = ask(places)
            return self.asked(queries), candidates

        self.ranker = fit(self.counts, by_id, (relevant[0], self.renumbered(relevant[1])), seed, ignored)

    def best(self, queries: Queries, base: NDArray | Shortlist, k: int, cross_fitted: bool = False) -> Lists:
        """Each query's top k, from the model's scores `base` [n, items] or from its shortlist."""
        asked, hidden = self.asked(queries), self.hidden_by_id
        return self._listed(self._evidence.best(asked, self._base_by_id(base), hidden, k, cross_fitted))

    def candidates(self, queries: Queries, base: NDArray) -> Candidates:
        """The first half of `best`, for `fit` and `ranked`. The items go by the numbers of `counts`."""
        return self._evidence.candidates(self.asked(queries), self.by_id(base), self.hidden_by_id)

    def ranked(self, queries: Queries, candidates: Candidates, cross_fitted: bool) -> Lists:
        """The second half of `best`: all the candidates, best first."""
        return self._listed(self._evidence.ranked(self.asked(queries), candidates, cross_fitted))

    def scores(self, queries: Queries, base: NDArray, cross_fitted: bool = False) -> Tensor:
        """A score for every item, in the order of `best`. -> [n, items]."""
        scores = self._evidence.scores(self.asked(queries), self.by_id(base), self.hidden_by_id, cross_fitted)
        return torch.from_numpy(self._by_item(scores.numpy()))

    @property
    def _evidence(self) -> Evidence:
        return Evidence(self.counts, self.ranker)

    def _base_by_id(self, base: NDArray | Shortlist) -> NDArray | Shortlist:
        if not isinstance(base, Shortlist):
            return self.by_id(base)
        return (
            base if self.numbers is None else replace(base, best=self.numbers[base.best], places=self._items)
        )

    def _listed(self, by_id: Lists) -> Lists:
        return (
            by_id if self.numbers is None else Lists(by_id.scores, torch.from_numpy(self._items)[by_id.items])
        )

    @cached_property
    def _items(self) -> NDArray:
        """The item behind each of `numbers`."""
        assert self.numbers is not None
        items = np.empty_like(self.numbers)
        items[self.numbers] = np.arange(len(items))
        return items

    @cached_property
    def hidden_by_id(self) -> Hidden:
        return Hidden(self.hidden.seen, self.by_id(self.hidden.items))

    def asked(self, queries: Queries) -> Queries:
        """With their items under the numbers of `counts`."""
        return replace(queries, items=self.renumbered(queries.items))

    def renumbered(self, items: NDArray) -> NDArray:
        return items if self.numbers is None else self.numbers[items]

    def by_id(self, by_item: NDArray) -> NDArray:
        """[..., items] in the order of `counts`."""
        return by_item if self.numbers is None else by_item.take(self._items, axis=-1)

    def _by_item(self, by_id: NDArray) -> NDArray:
        return by_id if self.numbers is None else by_id.take(self.numbers, axis=-1)
