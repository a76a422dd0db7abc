"""The sparse user-by-item matrix, and the baseline that ratings are centred on."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

BIAS_ROUNDS = 10


def rating_matrix(
    users: np.ndarray, items: np.ndarray, ratings: np.ndarray, shape: tuple[int, int]
) -> csr_array:
    """Rows to a matrix. A repeated pair gets its mean rating, and a rating of 0 stays stored."""
    # One pass sums the ratings (real part) and counts them (imaginary part).
    sums = csr_array((ratings.astype(np.float64) + 1j, (users, items)), shape=shape)
    return with_values(sums, sums.data.real / sums.data.imag)


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    """The same stored cells, holding `values`. [cells] -> [users, items]."""
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: csr_array) -> csr_array:
    """One in every stored cell."""
    return with_values(matrix, np.ones(matrix.nnz))


def row_ids(matrix: csr_array) -> np.ndarray:
    """The user of each stored cell. [cells]."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def squared_norms(matrix: csr_array) -> np.ndarray:
    """[users, items] -> [users]."""
    return np.bincount(row_ids(matrix), np.square(matrix.data, dtype=np.float64), matrix.shape[0])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or 0 where the denominator is 0."""
    return numerator / np.where(denominator == 0, 1, denominator)


@dataclass(frozen=True)
class Baseline:
    """A rating expected from the user and the item alone. One with no ratings has a bias of 0."""

    mean: float
    user_bias: np.ndarray
    item_bias: np.ndarray

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean + self.user_bias[users] + self.item_bias[items]


def user_means(ratings: csr_array) -> Baseline:
    """Each user's mean rating, the first term of Eq. 1."""
    mean = float(ratings.data.mean(dtype=np.float64))
    sums = np.bincount(row_ids(ratings), ratings.data.astype(np.float64) - mean, ratings.shape[0])
    return Baseline(mean, ratio(sums, np.diff(ratings.indptr)), np.zeros(ratings.shape[1]))


def biases(ratings: csr_array, penalty: float) -> Baseline:
    """User and item biases by alternating ridge regression."""
    mean = float(ratings.data.mean(dtype=np.float64))
    rated = pattern(ratings).astype(np.float64)
    user_counts, item_counts = rated.sum(axis=1), rated.sum(axis=0)
    exact = ratings.astype(np.float64)
    user_sums, item_sums = exact.sum(axis=1) - mean * user_counts, exact.sum(axis=0) - mean * item_counts
    user_bias = np.zeros(ratings.shape[0])
    for _ in range(BIAS_ROUNDS):
        item_bias = ratio(item_sums - user_bias @ rated, item_counts + penalty)
        user_bias = ratio(user_sums - rated @ item_bias, user_counts + penalty)
    return Baseline(mean, user_bias, item_bias)
