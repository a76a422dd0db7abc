"""User-KNN within a partition: predicted ratings, and scores for the whole catalogue."""

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.compiled import exact_kernel
from recbole_guesr.neighbours.index import NeighbourIndex, Neighbours, blocks, rows_of
from recbole_guesr.neighbours.matrix import biases, pattern, ratio, row_ids, user_means, with_values
from recbole_guesr.neighbours.settings import KNNSettings, RankSettings

POPULARITY_WEIGHT = 1e-4  # far below any similarity that matters


class RatingPredictor:
    """Predicts from `ratings` [users, items], whose users are in the clusters `labels` [users]."""

    def __init__(self, ratings: csr_array, labels: np.ndarray, settings: KNNSettings) -> None:
        self.settings = settings
        self.scale = float(ratings.data.min()), float(ratings.data.max())
        self.baseline = (
            biases(ratings, settings.bias_penalty) if settings.baseline == "biases" else user_means(ratings)
        )
        self.residuals = with_values(ratings, ratings.data - self.baseline(row_ids(ratings), ratings.indices))
        self.profiles = self.residuals if settings.similarity == "pearson" else ratings
        self.index = NeighbourIndex(
            self.profiles, labels, settings.similarity, settings.max_raters, settings.shrinkage
        )

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """[n], [n] -> [n]."""
        limit = self.settings.n_neighbours
        pool = limit if self.settings.neighbourhood == "fixed" else None
        order, predictions = np.argsort(users, kind="stable"), np.empty(len(users))
        for rows in (order[block] for block in blocks(len(users), limit)):
            found, cells = self.index.nearest_raters(self.profiles, users[rows], items[rows], limit, pool)
            weights, owners = self.weights(found), np.repeat(np.arange(len(rows)), np.diff(found.offsets))
            predictions[rows] = self.rating(
                self.baseline(users[rows], items[rows]),
                np.bincount(owners, weights * self.residuals.data[cells], len(rows)),
                np.bincount(owners, weights, len(rows)),
            )
        return predictions

    def weights(self, neighbours: Neighbours) -> np.ndarray:
        """Similarities, amplified so that close neighbours count for more."""
        return neighbours.similarities ** np.float32(self.settings.amplification)

    def rating(
        self, baselines: np.ndarray, weighted_residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The baseline plus the neighbours' weighted mean residual, within the scale (Eq. 1). All [n]."""
        return np.clip(baselines + ratio(weighted_residuals, weights + self.settings.damping), *self.scale)


class ItemRanker:
    """Scores an item by the summed similarity of the neighbours who have it. Rating values play no part."""

    def __init__(self, matrix: csr_array, labels: np.ndarray, settings: RankSettings) -> None:
        self.settings = settings
        self.profiles = pattern(matrix)
        self.index = NeighbourIndex(self.profiles, labels, settings.rank_similarity, settings.max_raters)
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        # Popularity breaks ties, and orders the items that no neighbour has.
        self.prior = (POPULARITY_WEIGHT * counts / counts.max(initial=1)).astype(np.float32)
        self._offsets, self._items = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)

    def weights(self, neighbours: Neighbours) -> np.ndarray:
        """A vote weighs the similarity itself."""
        return neighbours.similarities

    def scores(self, histories: csr_array, users: np.ndarray) -> np.ndarray:
        """Score every item for `histories` [n, items], which belong to `users` [n]. -> [n, items].

        A user in no cluster, such as the padding id with a new history, is compared with everybody.
        """
        limit = self.settings.rank_neighbours
        pool = limit if self.settings.rank_neighbourhood == "fixed" else self.index.reach(histories)
        scores = np.tile(self.prior, (len(users), 1))
        for block in blocks(len(users), pool):
            neighbours = self.index.nearest_users(pattern(rows_of(histories, block)), users[block], pool)
            _vote(neighbours, self._offsets, self._items, limit, scores[block])
        return scores


@exact_kernel
def _vote(
    neighbours: Neighbours, offsets: np.ndarray, items: np.ndarray, limit: int, scores: np.ndarray
) -> None:
    """Add each neighbour's similarity to their items in `scores` [n, items], up to `limit` per item."""
    for row in range(len(scores)):
        row_scores, votes = scores[row], np.zeros(scores.shape[1], np.int32)
        for position in range(neighbours.offsets[row], neighbours.offsets[row + 1]):
            user, similarity = neighbours.users[position], neighbours.similarities[position]
            for cell in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
                item = items[cell]
                row_scores[item] += similarity * np.float32(votes[item] < limit)
                votes[item] += 1
