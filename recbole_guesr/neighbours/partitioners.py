"""Ways to split users into clusters. Each takes a matrix in which every user has a row."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.errors import UserError
from recbole_guesr.neighbours.chromosome import Encoding, assign, distinct_users, to_integers
from recbole_guesr.neighbours.fitness import Fitness
from recbole_guesr.neighbours.genetic import Progress, search
from recbole_guesr.neighbours.kernels import NO_CLUSTER
from recbole_guesr.neighbours.kmeans import lloyd, nearest
from recbole_guesr.neighbours.local_step import move_users, useful_neighbours
from recbole_guesr.neighbours.settings import GACFSettings, KMeansSettings, PCAGAKMSettings
from recbole_guesr.neighbours.space import UserSpace, user_vectors

MAX_DENSE_CELLS = 2**28  # 1 GiB of float32
REMEMBERED_FITNESSES = 10_000


class Partition(NamedTuple):
    labels: np.ndarray  # [users]: each user's cluster
    history: np.ndarray  # [generations]: the search's best fitness; empty without a search


def among_active(matrix: csr_array, partitioner: Callable[[csr_array], Partition]) -> Partition:
    """Partition the users who have rows. The others, padding among them, belong to no cluster."""
    active = np.flatnonzero(np.diff(matrix.indptr))
    found = partitioner(matrix[active])
    labels = np.full(matrix.shape[0], NO_CLUSTER, np.int32)
    labels[active] = np.unique(found.labels, return_inverse=True)[1]
    return Partition(labels, found.history)


def one_cluster(matrix: csr_array) -> Partition:
    """Everybody together: plain user-KNN."""
    return Partition(np.zeros(matrix.shape[0], np.int32), np.empty(0))


def kmeans(matrix: csr_array, settings: KMeansSettings, seed: int) -> Partition:
    """K-means from randomly drawn users."""
    space = _kmeans_space(matrix, settings, seed)
    seeds = np.random.default_rng(seed).choice(matrix.shape[0], settings.n_clusters, replace=False)
    return Partition(_lloyd(space, seeds.tolist(), settings), np.empty(0))


def ga_kmeans(matrix: csr_array, settings: PCAGAKMSettings, seed: int, progress: Progress) -> Partition:
    """K-means from the users that a search finds to have the least mean squared distance to the rest."""
    space, n_users = _kmeans_space(matrix, settings, seed), matrix.shape[0]

    def decode(bits: np.ndarray) -> list[int]:
        return list(distinct_users(to_integers(bits.reshape(settings.n_clusters, -1)), n_users))

    def evaluate(bits: np.ndarray) -> tuple[float, int]:
        distances = np.min([space.distances(centre) for centre in decode(bits)], axis=0)
        return -float(np.square(distances).mean(dtype=np.float64)), settings.n_clusters

    widths = [n_users.bit_length()] * settings.n_clusters
    result = search(evaluate, widths, settings, np.random.default_rng(seed), progress)
    return Partition(_lloyd(space, decode(result.best), settings), result.history)


def genetic(
    matrix: csr_array, settings: GACFSettings, rated: bool, seed: int, progress: Progress
) -> Partition:
    """The paper's search over the number of clusters, their centres and their sizes; then the local step."""
    found = _best_chromosome(matrix, settings, rated, seed, progress)
    if not settings.local_rounds:
        return found
    links = useful_neighbours(matrix, settings, rated)
    return Partition(move_users(found.labels, links, settings, np.random.default_rng(seed)), found.history)


def _best_chromosome(
    matrix: csr_array, settings: GACFSettings, rated: bool, seed: int, progress: Progress
) -> Partition:
    encoding = Encoding(
        matrix.shape[0],
        settings.min_clusters,
        settings.max_clusters,
        settings.min_cluster_size,
        settings.max_pair_share,
    )
    widths = encoding.gene_widths  # refuses impossible limits before any long work
    _check_cluster_count("max_clusters", settings.max_clusters, matrix.shape[0])
    if matrix.nnz < 2:
        raise UserError("The search needs at least two training rows, to hold one out. Use UserKNN.")
    fitness = lru_cache(REMEMBERED_FITNESSES)(Fitness(matrix, settings, rated, seed))

    def evaluate(bits: np.ndarray) -> tuple[float, int]:
        clusters = encoding.decode(bits)
        return fitness(clusters), len(clusters.centres)

    result = search(evaluate, widths, settings, np.random.default_rng(seed), progress)
    space = UserSpace(user_vectors(matrix, settings, seed))
    return Partition(assign(encoding.decode(result.best), space.nearest_first), result.history)


def _check_cluster_count(key: str, count: int, n_users: int) -> None:
    if count > n_users:
        raise UserError(f"{key}={count} is more than the {n_users} users with training rows. Lower it.")


def _kmeans_space(matrix: csr_array, settings: KMeansSettings, seed: int) -> UserSpace:
    n_users, n_items = matrix.shape
    _check_cluster_count("n_clusters", settings.n_clusters, n_users)
    if n_users * min(settings.n_components or n_items, n_items) > MAX_DENSE_CELLS:
        raise UserError(
            f"K-means would need over 1 GiB for the vectors of {n_users} users. "
            f"Set n_components to {MAX_DENSE_CELLS // n_users} or less; 16 is usually enough."
        )
    return UserSpace(user_vectors(matrix, settings, seed))


def _lloyd(space: UserSpace, seeds: list[int], settings: KMeansSettings) -> np.ndarray:
    """Each user's cluster after k-means from the users `seeds`."""
    points = np.ascontiguousarray(space.points(list(range(space.vectors.shape[0]))), np.float32)
    return nearest(points, lloyd(points, points[seeds], settings.kmeans_iterations))
