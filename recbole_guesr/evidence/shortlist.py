"""What stands for a model's scores on a catalogue that is too large to score whole."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.sequence.scoring import score_catalogue, score_own_items


@dataclass(frozen=True)
class Shortlist:
    """Each query's best items, and the vectors that give any other score.

    Attributes:
        best: best first, padded with 0, [n, m].
        queries: as in `sequence.scoring`, [interests, n, d].
        vectors: the items' vectors, [items, d].
        places: each item's row of `vectors`, or None where that is its number.
    """

    best: NDArray
    queries: Tensor
    vectors: Tensor
    places: NDArray | None = None

    def __getitem__(self, rows: NDArray | slice) -> "Shortlist":
        return replace(self, best=self.best[rows], queries=self.queries[:, rows])

    def scores(self, items: NDArray) -> NDArray:
        """Each query's scores for its own items. [n, m] -> [n, m]."""
        return score_own_items(self.queries, self.vectors, self._places_of(items)).numpy()

    def moments(self, sample: NDArray) -> tuple[NDArray, NDArray]:
        """The mean and the standard deviation of each query's scores for a sample of items. -> [n], [n]."""
        spread, mean = torch.std_mean(
            score_catalogue(self.queries, self.vectors[self._places_of(sample)]), 1, correction=0
        )
        return mean.numpy(), np.where(spread > 0, spread, 1)

    def _places_of(self, items: NDArray) -> Tensor:
        return torch.from_numpy(items if self.places is None else self.places[items])
