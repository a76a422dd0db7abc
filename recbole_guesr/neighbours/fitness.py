"""The fitness of a decoded chromosome (Eq. 2-4), by cross-validation within the training rows."""

import math

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.neighbours.chromosome import Clusters, assign
from recbole_guesr.neighbours.held_out import NEGATIVES, HeldOutItems, HeldOutRatings
from recbole_guesr.neighbours.settings import GACFSettings
from recbole_guesr.neighbours.space import UserSpace, user_vectors

FOLDS = 10
CANDIDATE_BUDGET = 2**24  # entries of sorted raters, over all folds


def group_precision(errors: np.ndarray, clusters: np.ndarray, error_range: float, weights: str) -> float:
    """The range of the scale less the clusters' mean error (Eq. 2). `errors` and `clusters` are [rows].

    A cluster with no held-out row has no error, and is left out.
    """
    if weights == "ratings":
        return error_range - float(errors.mean())
    counts = np.bincount(clusters)
    return error_range - float((np.bincount(clusters, errors)[counts > 0] / counts[counts > 0]).mean())


def centre_diversity(similarities: np.ndarray) -> float:
    """1 - similarity, summed over unordered pairs of centres, over k (k - 1) (Eq. 3). [k, k] -> scalar."""
    k = len(similarities)
    return float(np.triu(1 - similarities, 1).sum() / max(k * (k - 1), 1))


def draw_folds(n_cells: int, wanted: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Up to `wanted` cells, in disjoint sorted groups that each hold at most a tenth of the matrix."""
    cells = rng.choice(n_cells, min(wanted, n_cells), replace=False)
    count = math.ceil(len(cells) / math.ceil(n_cells / FOLDS))
    return [np.sort(fold) for fold in np.array_split(cells, count)]


class Fitness:
    """Within a fold, the held-out rows shape neither baselines, similarities nor cluster membership."""

    def __init__(self, matrix: csr_array, settings: GACFSettings, rated: bool, seed: int) -> None:
        rng = np.random.default_rng(seed)
        pairs_per_row = 1 if rated else 1 + NEGATIVES
        folds = draw_folds(matrix.nnz, math.ceil(settings.fitness_rows / pairs_per_row), rng)
        budget = CANDIDATE_BUDGET // len(folds)
        self.settings = settings
        self.error_range = float(np.ptp(matrix.data)) if rated else 1.0
        self.folds: list[HeldOutRatings | HeldOutItems] = [
            HeldOutRatings(matrix, cells, settings, budget)
            if rated
            else HeldOutItems(matrix, cells, settings, budget, rng)
            for cells in folds
        ]
        self.spaces = [UserSpace(user_vectors(fold.rest, settings, seed)) for fold in self.folds]

    def __call__(self, clusters: Clusters) -> float:
        """Group precision plus centre diversity (Eq. 4)."""
        errors, groups, diversities = [], [], []
        for fold, space in zip(self.folds, self.spaces, strict=True):
            labels = assign(clusters, space.nearest_first)
            errors.append(fold.errors(labels))
            groups.append(labels[fold.users])
            diversities.append(centre_diversity(space.similarities(list(clusters.centres))))
        precision = group_precision(
            np.concatenate(errors), np.concatenate(groups), self.error_range, self.settings.cluster_weights
        )
        return precision + self.settings.diversity_weight * float(np.mean(diversities))
