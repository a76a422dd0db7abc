"""One pool of negatives, shared by all the targets of a step."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.sequence.packing import TargetRows, concatenated_ranges


def inclusion_probabilities(weights: NDArray, size: int) -> NDArray:
    """Probabilities that sum to `size`, in proportion to the positive `weights` but capped at one."""
    descending = np.sort(weights)[::-1]
    # With the k heaviest items certain, the rest share size - k. The right k gives the largest factor.
    factors = (size - np.arange(size)) / np.cumsum(descending[::-1])[::-1][:size]
    return np.minimum(1, weights * factors.max())


class NegativePool:
    """Draws distinct items by a power of their popularity. A pool as large as the catalogue is all of it."""

    def __init__(self, items: NDArray, n_items: int, size: int, power: float) -> None:
        self.size = min(size, n_items - 1)
        weights = np.bincount(items, minlength=n_items)[1:].clip(min=1).astype(np.float64) ** power
        self.inclusion = np.concatenate([[0], inclusion_probabilities(weights, self.size)])
        self._arrange(np.arange(1, n_items))

    def shuffle(self, rng: np.random.Generator) -> None:
        """Change which items tend to be drawn together."""
        self._arrange(1 + rng.permutation(len(self.inclusion) - 1))

    def _arrange(self, order: NDArray) -> None:
        self._order, self._mass = order, np.cumsum(self.inclusion[order])

    def sample(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Systematic sampling. -> sorted items [size], and the log-Q correction to add to their scores."""
        places = np.searchsorted(self._mass[:-1], rng.random() + np.arange(self.size), side="right")
        pool = np.sort(self._order[places])
        return pool, -np.log(self.inclusion[pool]).astype(np.float32)


def target_in_pool(rows: TargetRows, items: NDArray, pool: NDArray) -> NDArray:
    """Whether an item of the pool is the target. -> [targets, pool]."""
    return items[rows.targets].astype(np.int32)[:, None] == pool.astype(np.int32)


def seen_in_pool(rows: TargetRows, items: NDArray, pool: NDArray) -> NDArray:
    """Whether an item of the sorted pool is the target, or before it in its history. -> [targets, pool]."""
    positions = rows.positions.ravel()[rows.cells].astype(np.int16)
    opens = np.flatnonzero(positions == 0)
    closes = np.append(opens[1:], len(positions)) - 1
    lengths = rows.depths[closes] + 1
    history = concatenated_ranges(rows.targets[closes] - rows.depths[closes], lengths)
    column = np.searchsorted(pool, items[history]).clip(max=len(pool) - 1)
    drawn = pool[column] == items[history]
    segment = np.repeat(np.arange(len(opens)), lengths)[drawn]
    met_at = (history[drawn] - rows.targets[opens][segment]).clip(min=0).astype(np.int16)
    first_met = np.full((len(opens), len(pool)), np.iinfo(np.int16).max, np.int16)
    np.minimum.at(first_met.reshape(-1), segment * len(pool) + column[drawn], met_at)
    return np.repeat(first_met, closes - opens + 1, axis=0) <= positions[:, None]
