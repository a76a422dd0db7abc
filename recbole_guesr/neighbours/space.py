"""Users as points: the space in which every partitioner measures who is near a centre."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from recbole_guesr.neighbours.settings import ClusterSettings

CACHED_CELLS = 2**23  # for each of a space's two caches


def user_vectors(ratings: csr_array, settings: ClusterSettings, seed: int) -> csr_array | np.ndarray:
    """Rating rows, or their principal components where those are fewer. [users, items] -> [users, d]."""
    vectors = normalize(ratings) if settings.unit_vectors else ratings
    if settings.n_components is None or settings.n_components >= min(ratings.shape):
        return vectors
    if (vectors.max(axis=0) != vectors.min(axis=0)).nnz == 0:  # identical users have no components
        return np.zeros((ratings.shape[0], 1), np.float32)
    components = PCA(settings.n_components, svd_solver="arpack", random_state=seed).fit_transform(vectors)
    return normalize(components) if settings.unit_vectors else components


class UserSpace:
    """Distances from a centre to all users, kept for the centres used most recently."""

    def __init__(self, vectors: csr_array | np.ndarray) -> None:
        self.vectors = vectors
        self._squared_norms = row_norms(vectors, squared=True)
        cache = lru_cache(max(CACHED_CELLS // vectors.shape[0], 1))
        self.distances = cache(self._distances)
        self.nearest_first = cache(self._nearest_first)

    def points(self, users: list[int]) -> np.ndarray:
        """[n] -> [n, d], dense."""
        rows = self.vectors[users]
        return rows if isinstance(rows, np.ndarray) else rows.toarray()

    def similarities(self, users: list[int]) -> np.ndarray:
        """1 / (1 + distance) between the given users. [n] -> [n, n]."""
        return 1 / (1 + np.stack([self.distances(user)[users] for user in users]))

    def _distances(self, centre: int) -> np.ndarray:
        products = self.vectors @ self.points([centre])[0]
        return np.sqrt(np.maximum(self._squared_norms + self._squared_norms[centre] - 2 * products, 0))

    def _nearest_first(self, centre: int) -> np.ndarray:
        return np.argsort(self.distances(centre), kind="stable").astype(np.int32)
