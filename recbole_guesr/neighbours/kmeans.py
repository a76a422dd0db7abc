"""K-means in numpy.

faiss and scikit-learn run theirs on their own OpenMP runtime, which beside torch's crashes on macOS.
"""

import numpy as np
from scipy.sparse import csr_array

_DISTANCES_AT_ONCE = 1 << 18


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each point's nearest centre. [n, d], [k, d] -> [n]."""
    half_norms, step = np.square(centres).sum(axis=1) / 2, max(1, _DISTANCES_AT_ONCE // len(centres))
    blocks = (points[start : start + step] for start in range(0, len(points), step))
    return np.concatenate([(block @ centres.T - half_norms).argmax(axis=1) for block in blocks])


def lloyd(points: np.ndarray, centres: np.ndarray, iterations: int) -> np.ndarray:
    """The centres after each has moved, again and again, to its points' mean. [n, d], [k, d] -> [k, d].

    A centre with no points stays where it is.
    """
    for _ in range(iterations):
        pairs = (nearest(points, centres), np.arange(len(points)))
        members = csr_array((np.ones(len(points), points.dtype), pairs), (len(centres), len(points)))
        sizes = members.sum(axis=1)[:, None]
        centres = np.where(sizes > 0, members @ points / sizes.clip(min=1), centres)
    return centres
