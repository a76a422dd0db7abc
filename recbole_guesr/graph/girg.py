"""The Global Item Relationship Graph (GIRG): items joined by how closely they follow each other."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

EDGES_PER_BLOCK = 1 << 20
MAX_EDGES, FEWEST_KEPT = 1 << 24, 32
# In sixtieths, the weights of up to six steps are whole numbers, whose float32 sums are exact.
_UNIT = 60


def cooccurrence(items: NDArray, offsets: NDArray, n_items: int, window: int) -> sparse.csr_array:
    """Sum 1/k over every two items k <= `window` steps apart in a history (Eq. 1). -> [n_items, n_items].

    History u is `items[offsets[u]:offsets[u + 1]]`. Repeats count, but an item is not its own neighbour.
    """
    owners = np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
    items = items.astype(np.int32)
    forward = sparse.csr_array((n_items, n_items), dtype=np.float32)
    for k in range(1, window + 1):
        linked = (owners[:-k] == owners[k:]) & (items[:-k] != items[k:])
        pairs = (items[:-k][linked], items[k:][linked])
        weights = np.full(len(pairs[0]), _UNIT / k, np.float32)
        forward += sparse.csr_array((weights, pairs), shape=forward.shape)
    both = forward + forward.T
    both.data /= _UNIT
    return both


def edge_blocks(edges: sparse.csr_array) -> Iterator[tuple[slice, NDArray]]:
    """The stored edges of a few whole rows at a time, so that temporaries stay small, and each one's row."""
    cuts = np.searchsorted(edges.indptr, np.arange(0, edges.nnz, EDGES_PER_BLOCK))
    for first, stop in pairwise([*cuts, edges.shape[0]]):
        offsets = edges.indptr[first : stop + 1]
        yield slice(offsets[0], offsets[-1]), np.repeat(np.arange(first, stop), np.diff(offsets))


def heaviest_entries(matrix: sparse.csr_array, count: int) -> tuple[NDArray, NDArray]:
    """Each row's `count` largest entries, of positive float32. -> columns and values, padded with 0."""
    columns = np.zeros((matrix.shape[0], count), np.int64)
    values = np.zeros(columns.shape, np.float32)
    for block, rows in edge_blocks(matrix):
        # Positive floats order as their bits do, so one integer sorts by row and then by falling value.
        keys = (rows << 32) - matrix.data[block].view(np.int32)
        rank = np.arange(block.start, block.stop) - matrix.indptr[rows]
        kept = rank < count
        chosen = block.start + keys.argsort(kind="stable")[kept]
        columns[rows[kept], rank[kept]] = matrix.indices[chosen]
        values[rows[kept], rank[kept]] = matrix.data[chosen]
    return columns, values


class ItemGraph:
    """The normalised, thresholded GIRG. Past `MAX_EDGES`, each item keeps an equal share of its strongest.

    Attributes:
        edges: w_ij / sqrt(deg_i deg_j) where that reaches the threshold (Eq. 1), [n_items, n_items].
        scale: 1 / sqrt(deg_i), and 0 for an isolated item, [n_items].
        counts: in an unweighted graph, whose every w_ij is 1, what Eq. 1 counted; otherwise None.
    """

    def __init__(
        self, items: NDArray, offsets: NDArray, n_items: int, window: int, threshold: float, weighted: bool
    ) -> None:
        self.window = window
        self._strongest: dict[int, tuple[NDArray, NDArray]] = {}
        edges = cooccurrence(items, offsets, n_items, window)
        self.counts = None if weighted else edges.copy()
        if not weighted:
            edges.data[:] = 1
        degree = edges.sum(axis=1)
        self.scale = np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 0)
        for block, sources in edge_blocks(edges):
            edges.data[block] *= self.scale[sources] * self.scale[edges.indices[block]]
        edges.data[edges.data < threshold] = 0
        edges.eliminate_zeros()
        edges.sort_indices()
        self.edges = edges
        if edges.nnz > MAX_EDGES:
            self._keep_strongest(max(MAX_EDGES // n_items, FEWEST_KEPT))

    def _keep_strongest(self, count: int) -> None:
        neighbours, weights = heaviest_entries(self.edges, count)
        kept = weights > 0
        offsets = np.append(0, kept.sum(axis=1).cumsum()).astype(np.int32)
        self.edges = sparse.csr_array(
            (weights[kept], neighbours[kept].astype(np.int32), offsets), self.edges.shape
        )

    def strongest(self, count: int) -> tuple[NDArray, NDArray]:
        """Each item's `count` heaviest edges, found once. -> neighbours and weights, [n_items, count]."""
        if count not in self._strongest:
            self._strongest[count] = heaviest_entries(self.edges, count)
        return self._strongest[count]
