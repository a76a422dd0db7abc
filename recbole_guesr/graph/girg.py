"""The Global Item Relationship Graph (GIRG): items joined by how closely they follow each other."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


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
        forward += sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=forward.shape) / k
    return (forward + forward.T).astype(np.float32)


def edge_sources(edges: sparse.csr_array) -> NDArray:
    """The row of each stored edge. -> [edges]."""
    return np.repeat(np.arange(edges.shape[0], dtype=np.int32), np.diff(edges.indptr))


class ItemGraph:
    """The normalised, thresholded GIRG.

    Attributes:
        edges: w_ij / sqrt(deg_i deg_j) where that reaches the threshold (Eq. 1), [n_items, n_items].
        scale: 1 / sqrt(deg_i), and 0 for an isolated item, [n_items].
    """

    def __init__(
        self, items: NDArray, offsets: NDArray, n_items: int, window: int, threshold: float, weighted: bool
    ) -> None:
        self.window, self.weighted = window, weighted
        edges = cooccurrence(items, offsets, n_items, window)
        if not weighted:
            edges.data[:] = 1
        degree = edges.sum(axis=1)
        self.scale = np.divide(1, np.sqrt(degree), out=np.zeros_like(degree), where=degree > 0)
        edges.data *= self.scale[edge_sources(edges)] * self.scale[edges.indices]
        edges.data[edges.data < threshold] = 0
        edges.eliminate_zeros()
        edges.sort_indices()
        self.edges = edges

    def strongest(self, count: int) -> tuple[NDArray, NDArray]:
        """Each item's `count` heaviest edges. -> neighbours and weights, [n_items, count], padded with 0."""
        sources = edge_sources(self.edges)
        order = np.lexsort((-self.edges.data, sources))
        rank = np.arange(len(order)) - self.edges.indptr[sources]
        kept = rank < count
        neighbours = np.zeros((self.edges.shape[0], count), np.int64)
        weights = np.zeros(neighbours.shape, np.float32)
        neighbours[sources[kept], rank[kept]] = self.edges.indices[order[kept]]
        weights[sources[kept], rank[kept]] = self.edges.data[order[kept]]
        return neighbours, weights
