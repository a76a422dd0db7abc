"""Finds a user's nearest neighbours within their cluster."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.neighbours import kernels
from recbole_guesr.neighbours.matrix import row_ids, squared_norms

MEASURES = {"pearson": kernels.PEARSON, "cosine": kernels.COSINE, "euclidean": kernels.EUCLIDEAN}
BLOCK_KEYS = 2**20
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Neighbours(NamedTuple):
    """List n is offsets[n]:offsets[n + 1], most similar first; of two equally similar, the lower user id."""

    offsets: np.ndarray
    users: np.ndarray
    similarities: np.ndarray


class NeighbourIndex:
    """The raters of every item, grouped by cluster so that a query never visits another cluster."""

    def __init__(
        self,
        matrix: csr_array,
        labels: np.ndarray,
        measure: str,
        max_raters: int | None,
        shrinkage: float = 0,
    ) -> None:
        """Index `matrix` [users, items], whose users are in the clusters `labels` [users]."""
        order = np.argsort(labels, kind="stable")
        by_item = listed_cells(matrix, max_raters, measure)[order].tocsc()
        users = order.astype(np.uint32)[by_item.indices]
        self.labels = labels.astype(np.int32)
        self._cells = by_item.data
        self._raters = kernels.Raters(
            offsets=by_item.indptr.astype(np.int64),
            users=users,
            clusters=self.labels[users],
            values=matrix.data[self._cells].astype(np.float32),
            squared_norms=squared_norms(matrix),
            measure=MEASURES[measure],
            shrinkage=float(shrinkage),
        )

    def reach(self, histories: csr_array) -> int:
        """A length that holds every neighbour of any one of `histories` [n, items]."""
        raters = self._raters.offsets[histories.indices + 1] - self._raters.offsets[histories.indices]
        return min(int(np.bincount(row_ids(histories), raters).max(initial=1)), len(self.labels))

    def nearest_users(self, histories: csr_array, users: np.ndarray, limit: int) -> Neighbours:
        """One list for each row of `histories` [n, items], which belong to `users` [n]."""

        def fill(block: slice, keys: np.ndarray) -> np.ndarray:
            queries = self._queries(rows_of(histories, block), users[block])
            return keys[:, : kernels.nearest_users(self._raters, queries, keys)]

        return Neighbours(*_lists(fill, len(users), min(limit, len(self.labels))))

    def nearest_raters(
        self, histories: csr_array, users: np.ndarray, items: np.ndarray, limit: int, pool: int | None = None
    ) -> tuple[Neighbours, np.ndarray]:
        """One list for each (user, item) pair, and the matrix cell of each neighbour's rating.

        `histories` [all users, items] is indexed by user. Similarities are computed once per run of equal
        `users`, so sort by them. With `pool`, only that many of the most similar users are eligible.
        """

        def fill(block: slice, keys: np.ndarray) -> np.ndarray:
            starts = np.flatnonzero(np.diff(users[block], prepend=-1))
            askers = users[block][starts]
            queries, offsets = self._queries(histories[askers], askers), np.append(starts, len(keys))
            eligible = pool or len(self.labels)
            kernels.nearest_raters(
                self._raters, queries, offsets, items[block].astype(np.int64), eligible, keys
            )
            return keys

        most_raters = int(np.diff(self._raters.offsets).max(initial=1))
        offsets, entries, similarities = _lists(fill, len(users), min(limit, most_raters))
        return Neighbours(offsets, self._raters.users[entries], similarities), self._cells[entries]

    def _queries(self, histories: csr_array, users: np.ndarray) -> kernels.Queries:
        return kernels.Queries(
            offsets=histories.indptr.astype(np.int64),
            items=histories.indices.astype(np.int64),
            values=histories.data.astype(np.float32),
            squared_norms=squared_norms(histories),
            users=users.astype(np.int64),
            clusters=self.labels[users],
        )


def listed_cells(matrix: csr_array, max_raters: int | None, measure: str) -> csr_array:
    """The number of each cell [users, items], for at most `max_raters` users of an item.

    A query visits every listed user of its items, so an item that all have would otherwise make the work grow
    with the square of the users. All items prefer the same users, whose similarities thus stay exact.
    """
    cells = csr_array((np.arange(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape)
    if max_raters is None or np.bincount(matrix.indices).max(initial=0) <= max_raters:
        return cells
    # Shrinkage makes active users the nearest. The other measures do better with an even sample of ids.
    keys = -np.diff(matrix.indptr) if measure == "pearson" else np.arange(matrix.shape[0]) * GOLDEN_RATIO % 1
    by_item = cells[np.argsort(keys, kind="stable")].T.tocsr()
    places = np.arange(matrix.nnz) - by_item.indptr[row_ids(by_item)]
    kept = by_item.data[places < max_raters]
    return csr_array((kept, (row_ids(matrix)[kept], matrix.indices[kept])), shape=matrix.shape)


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices of range(count), small enough that a [block, width] array stays a few megabytes."""
    step = max(BLOCK_KEYS // width, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def rows_of(matrix: csr_array, block: slice) -> csr_array:
    """`matrix[block]`. For a single query, scipy's slicing would take longer than the search."""
    return matrix if block == slice(0, matrix.shape[0]) else matrix[block]


def _lists(
    fill: Callable[[slice, np.ndarray], np.ndarray], count: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the columns of keys that `fill` used, and drop padding. -> offsets, ids, similarities."""
    lengths, found = np.zeros(count + 1, np.int64), [kernels.unpack(np.empty(0, np.int64))]
    for block in blocks(count, width):
        keys = fill(block, np.zeros((block.stop - block.start, width), np.int64))
        keys.sort(axis=1)
        keys = keys[:, ::-1]
        filled = keys > 0
        lengths[1:][block] = filled.sum(axis=1)
        found.append(kernels.unpack(keys[filled]))
    ids, similarities = zip(*found, strict=True)
    return lengths.cumsum(), np.concatenate(ids), np.concatenate(similarities)
