"""The error of any partition on rows held out from the training rows, at a few milliseconds a partition.

Each held-out item's raters are sorted by similarity once. A partition then only decides which of them count.
"""

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.compiled import exact_kernel
from recbole_guesr.neighbours.index import NeighbourIndex, Neighbours
from recbole_guesr.neighbours.matrix import row_ids
from recbole_guesr.neighbours.predictors import ItemRanker, RatingPredictor
from recbole_guesr.neighbours.settings import KNNSettings

NEGATIVES = 4


def hold_out(matrix: csr_array, cells: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray, np.ndarray]:
    """The matrix without the sorted `cells`, and their users, items and ratings."""
    users, kept = row_ids(matrix), np.ones(matrix.nnz, bool)
    kept[cells] = False
    rest = csr_array((matrix.data[kept], (users[kept], matrix.indices[kept])), shape=matrix.shape)
    return rest, users[cells], matrix.indices[cells], matrix.data[cells]


class Candidates:
    """For (user, item) pairs sorted by user: the raters who could be neighbours, under any partition.

    Lists are cut so that all of them hold at most `budget` entries, though never below `limit` each.
    """

    def __init__(
        self, index: NeighbourIndex, profiles: csr_array, users: np.ndarray, items: np.ndarray,
        limit: int, fixed: bool, budget: int,
    ) -> None:  # fmt: skip
        self.users, self.limit = users.astype(np.int64), limit
        self.raters, self.cells = index.nearest_raters(
            profiles, users, items, max(budget // len(users), limit)
        )
        self._askers, self._asker_of_pair = np.unique(self.users, return_inverse=True)
        depth = max(budget // len(self._askers), limit)
        self._pools = index.nearest_users(profiles[self._askers], self._askers, depth) if fixed else None

    def sums(self, labels: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Per pair, the neighbours' summed weight and summed weighted value. [entries] each -> [2, pairs]."""
        stops = self.raters.offsets[1:]
        if self._pools is not None:
            last = _last_neighbours(self._pools, self._askers, labels, self.limit)
            stops = _stops(self.raters, self._pools, last[self._asker_of_pair])
        return _sums(self.raters, stops, self.users, labels, self.limit, weights, values)


class HeldOutRatings:
    """Absolute errors on held-out ratings. Baselines and similarities come from the other rows."""

    def __init__(self, ratings: csr_array, cells: np.ndarray, settings: KNNSettings, budget: int) -> None:
        self.rest, self.users, items, self._ratings = hold_out(ratings, cells)
        predictor = RatingPredictor(self.rest, np.zeros(ratings.shape[0], np.int32), settings)
        fixed = settings.neighbourhood == "fixed"
        self._candidates = Candidates(
            predictor.index, predictor.profiles, self.users, items, settings.n_neighbours, fixed, budget
        )
        self._weights = predictor.weights(self._candidates.raters)
        self._residuals = predictor.residuals.data[self._candidates.cells]
        self._baselines, self._rating = predictor.baseline(self.users, items), predictor.rating

    def errors(self, labels: np.ndarray) -> np.ndarray:
        """[users] -> [held-out rows]."""
        weights, residuals = self._candidates.sums(labels, self._weights, self._residuals)
        return np.abs(self._rating(self._baselines, residuals, weights) - self._ratings)


class HeldOutItems:
    """A ranking error: how often an item drawn by popularity outscores the held-out one; ties count half."""

    def __init__(
        self,
        matrix: csr_array,
        cells: np.ndarray,
        settings: KNNSettings,
        budget: int,
        rng: np.random.Generator,
    ) -> None:
        self.rest, self.users, positives, _ = hold_out(matrix, cells)
        negatives = rng.choice(matrix.indices, (len(cells), NEGATIVES))
        self.items = np.column_stack([positives, negatives])
        users = np.repeat(self.users, 1 + NEGATIVES)
        owned = np.isin(
            users * matrix.shape[1] + self.items.ravel(), row_ids(matrix) * matrix.shape[1] + matrix.indices
        )
        # An item the user has is no rival: it could never be recommended.
        self.rivals = ~owned.reshape(self.items.shape)[:, 1:]
        ranker = ItemRanker(self.rest, np.zeros(matrix.shape[0], np.int32), settings)
        fixed = settings.rank_neighbourhood == "fixed"
        self._candidates = Candidates(
            ranker.index, ranker.profiles, users, self.items.ravel(), settings.rank_neighbours, fixed, budget
        )
        self._weights = ranker.weights(self._candidates.raters)

    def errors(self, labels: np.ndarray) -> np.ndarray:
        """[users] -> [held-out rows], each between 0 and 1."""
        scores = self._candidates.sums(labels, self._weights, self._weights)[0].reshape(self.items.shape)
        losses = (np.sign(scores[:, 1:] - scores[:, :1]) + 1) / 2
        return (losses * self.rivals).mean(axis=1)


@exact_kernel
def _last_neighbours(pools: Neighbours, users: np.ndarray, labels: np.ndarray, limit: int) -> np.ndarray:
    """The entry of each user's `limit`-th neighbour in their cluster, else the last; -1 for an empty list."""
    last = np.empty(len(users), np.int64)
    for row in range(len(users)):
        label, others = labels[users[row]], pools.users[pools.offsets[row] : pools.offsets[row + 1]]
        position, found = np.uint64(0), 0
        while position < np.uint64(len(others)) and found < limit:
            found += labels[others[position]] == label
            position += np.uint64(1)
        last[row] = pools.offsets[row] + np.int64(position) - 1 if len(others) else -1
    return last


@exact_kernel
def _stops(raters: Neighbours, pools: Neighbours, last: np.ndarray) -> np.ndarray:
    """Where each list of raters passes the entry `last` of `pools`. Both are in the same order of users."""
    stops = raters.offsets[:-1].copy()
    for row in range(len(last)):
        if last[row] >= 0:
            floor = (pools.similarities[last[row]], -np.int64(pools.users[last[row]]))
            stop, end = stops[row], raters.offsets[row + 1]
            while stop < end and (raters.similarities[stop], -np.int64(raters.users[stop])) >= floor:
                stop += 1
            stops[row] = stop
    return stops


@exact_kernel
def _sums(
    raters: Neighbours, stops: np.ndarray, users: np.ndarray, labels: np.ndarray,
    limit: int, weights: np.ndarray, values: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Sum weights and weighted values over the first `limit` raters who share the user's cluster."""
    sums = np.empty((2, len(users)))
    for row in range(len(users)):
        label, entry, stop = labels[users[row]], np.uint64(raters.offsets[row]), np.uint64(stops[row])
        found, total, weighted = 0, np.float32(0), np.float32(0)
        while entry < stop and found < limit:
            # Multiplying by 0 or 1 is several times faster than a branch that cannot be predicted.
            inside = labels[raters.users[entry]] == label
            weight = weights[entry] * np.float32(inside)
            total += weight
            weighted += weight * values[entry]
            found += inside
            entry += np.uint64(1)
        sums[0, row], sums[1, row] = total, weighted
    return sums
