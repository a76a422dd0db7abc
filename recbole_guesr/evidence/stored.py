"""The counts and their ranker as a model holds them, in evaluation and in a model file alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.interactions import Catalogue, Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import Hidden
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.scoring import Evidence
from recbole_guesr.ranking import Lists
from recbole_guesr.sequence.scoring import score_catalogue

ENTRY = "evidence"


@dataclass(eq=False)
class Reranker:
    """Its arrays cover the whole catalogue, with the items that have no row.

    Attributes:
        hidden: what is no candidate.
        vectors: the model's item vectors, guessed from text for the items that it never saw; or None.
    """

    counts: Counts
    ranker: Ranker
    hidden: Hidden
    vectors: Tensor | None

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
        counts = Counts.of(rows, catalogue, visits=visits, ids_only=ids_only)
        hidden = ~np.pad(candidates, (0, len(counts.rows) - len(candidates)))
        if vectors is not None:
            padded = np.pad(vectors.float().numpy(), ((0, len(counts.rows) - len(vectors)), (0, 0)))
            vectors = torch.from_numpy(counts.vectors_from_text(padded))
        return cls(counts, ranker, Hidden(exclude_seen, hidden), vectors)

    def stored(self) -> dict[str, Any]:
        """Tensors and plain values, which `from_stored` reopens."""
        return {
            "counts": {name: torch.from_numpy(array) for name, array in self.counts.arrays().items()},
            "ranker": self.ranker._asdict(),
            "exclude_seen": self.hidden.seen,
            "hidden": torch.from_numpy(self.hidden.items),
            "vectors": self.vectors,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Reranker":
        """ValueError if the parts do not fit each other: the kernels check no index."""
        reranker = cls(
            Counts.from_arrays({name: each.cpu().numpy() for name, each in stored["counts"].items()}),
            Ranker(**{name: each.cpu() for name, each in stored["ranker"].items()}),
            Hidden(stored["exclude_seen"], stored["hidden"].cpu().numpy()),
            None if stored["vectors"] is None else stored["vectors"].cpu(),
        )
        counts, hidden, vectors = reranker.counts, reranker.hidden.items, reranker.vectors
        if not (
            counts.rows.shape == counts.repeats.shape == hidden.shape
            and hidden.dtype == bool
            and counts.period > 0
            and (vectors is None or len(vectors) == len(hidden))
            and [each.shape for each in reranker.ranker] == [each.shape for each in Ranker.plain()]
            and all(each.isfinite().all() for each in reranker.ranker)
        ):
            raise ValueError("the parts of its evidence do not fit each other")
        return reranker

    def hiding_seen(self, seen: bool) -> "Reranker":
        """The same, but that a history's own items are hidden, or are candidates."""
        return replace(self, hidden=self.hidden._replace(seen=seen))

    def base_by_vectors(self, queries: Tensor) -> NDArray:
        """The scores of a model that asks with vectors. [interests, n, d] -> [n, items]."""
        assert self.vectors is not None
        return score_catalogue(queries.float(), self.vectors.to(queries.device)).cpu().numpy()

    def base_by_scores(self, scores: Tensor) -> NDArray:
        """Any other model's scores, with none for an item that has no counted row. -> [n, items].

        That such an item has a score at all would tell the ranker that it gets a row later.
        """
        padded = np.pad(scores.float().cpu().numpy(), ((0, 0), (0, len(self.counts.rows) - scores.shape[1])))
        padded[:, self.counts.rows == 0] = -np.inf
        return padded

    def best(self, queries: Queries, base: NDArray, k: int, cross_fitted: bool = False) -> Lists:
        return Evidence(self.counts, self.ranker).best(queries, base, self.hidden, k, cross_fitted)

    def scores(self, queries: Queries, base: NDArray, cross_fitted: bool = False) -> Tensor:
        return Evidence(self.counts, self.ranker).scores(queries, base, self.hidden, cross_fitted)
