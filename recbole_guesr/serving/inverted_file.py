"""Find the vectors of largest inner product among those in a few k-means cells."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import ZERO, kernel
from recbole_guesr.neighbours.kmeans import lloyd, nearest

_POINTS_PER_CELL = 40  # that k-means sees
_ITERATIONS = 10
_ROWS_AT_ONCE = 1 << 14
_LOWEST = np.finfo(np.float32).min


class InvertedFile:
    """Holds `vectors` [count, d] cell by cell, at a byte a coordinate."""

    def __init__(self, vectors: NDArray) -> None:
        count = len(vectors)
        cells = max(1, min(2 * math.isqrt(count), count // _POINTS_PER_CELL))
        sample = vectors[np.random.default_rng(0).permutation(count)[: cells * _POINTS_PER_CELL]]
        centres = lloyd(sample, sample[:cells], _ITERATIONS)
        labels = nearest(vectors, centres)
        self.centres, self.items = torch.from_numpy(centres), labels.argsort(kind="stable")
        self.offsets = np.searchsorted(labels[self.items], np.arange(cells + 1))
        self.codes, self.steps = np.empty(vectors.shape, np.int8), np.empty(count, np.float32)
        for start in range(0, count, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = vectors[self.items[rows]]
            self.steps[rows] = np.abs(block).max(axis=1).clip(min=1e-30) / 127
            self.codes[rows] = np.rint(block / self.steps[rows, None])

    def search(self, queries: Tensor, fetch: int, probes: int) -> tuple[Tensor, Tensor]:
        """The best products in each query's best `probes` cells, and whose. [n, d] -> [n, fetch] twice.

        A place left empty has the lowest finite product, and vector 0.
        """
        cells = (queries @ self.centres.T).topk(min(probes, len(self.centres))).indices.numpy()
        # Cell by cell, so that each is read from memory once for all the queries.
        order = cells.argsort(axis=None)
        visits = np.stack(
            [order // cells.shape[1], *(self.offsets[cells.ravel()[order] + end] for end in (0, 1))], axis=1
        )
        products = np.full((len(queries), fetch), _LOWEST)
        places = np.zeros(products.shape, np.int64)
        _scan(queries.contiguous().numpy(), visits, self.codes, self.steps, products, places)
        return torch.from_numpy(products), torch.from_numpy(self.items[places] * (products > _LOWEST))


@kernel
def _scan(
    queries: NDArray, visits: NDArray, codes: NDArray, steps: NDArray, products: NDArray, places: NDArray
) -> None:
    """A visit is a query's row, and where a cell starts and stops. Each row of `products` stays sorted."""
    last = products.shape[1] - 1
    for row, start, stop in visits:
        query, best, found = queries[row], products[row], places[row]
        cell, cell_steps = codes[start:stop], steps[start:stop]
        for place in range(len(cell)):
            total = ZERO
            for column in range(cell.shape[1]):
                total += query[column] * np.float32(cell[place, column])
            product, rank = total * cell_steps[place], last
            if product > best[last]:
                while rank and best[rank - 1] < product:
                    best[rank], found[rank] = best[rank - 1], found[rank - 1]
                    rank -= 1
                best[rank], found[rank] = product, start + place
