"""Pools of negatives, each shared by a run of a step's targets."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.queries import concatenated_ranges

# With one pool a step, an item is a negative seldom and then for everyone. That noise costs accuracy.
TARGETS_PER_POOL, MAX_POOLS = 256, 12


def inclusion_probabilities(weights: NDArray, size: int) -> NDArray:
    """Probabilities that sum to `size`, in proportion to the positive `weights` but capped at one."""
    descending = np.sort(weights)[::-1]
    # With the k heaviest items certain, the rest share size - k. The right k gives the largest factor.
    factors = (size - np.arange(size)) / np.cumsum(descending[::-1])[::-1][:size]
    return np.minimum(1, weights * factors.max())


class NegativePool:
    """Draws items by a power of their popularity. A pool as large as the catalogue is all of it.

    Given buckets, `bucket_share` of a pool comes from those of its queries' items. Their real rivals are
    there, and the correction keeps the estimate of the softmax's sum unbiased.
    """

    def __init__(
        self, items: NDArray, n_items: int, size: int, power: float, bucket_share: float = 0
    ) -> None:
        self.size = min(size, n_items - 1)
        self.bucket_share = bucket_share if self.size < n_items - 1 else 0
        weights = np.bincount(items, minlength=n_items)[1:].clip(min=1).astype(np.float64) ** power
        self.inclusion = np.concatenate([[0], inclusion_probabilities(weights, self.size)])

    def shuffle(self, rng: np.random.Generator, buckets: NDArray | None = None) -> None:
        """Begin an epoch: change which items tend to be drawn together. `buckets` is [n_items]."""
        self.buckets = (
            buckets if buckets is not None and self.bucket_share else np.zeros_like(self.inclusion, int)
        )
        order = 1 + rng.permutation(len(self.inclusion) - 1)
        self._order = order[self.buckets[order].argsort(kind="stable")]
        self._mass = np.cumsum(self.inclusion[self._order])
        self._bucket_mass = np.bincount(self.buckets, self.inclusion)

    def count_for(self, n_targets: int) -> int:
        """How many pools a step's targets are divided among."""
        whole_catalogue = self.size == len(self._order)
        return 1 if whole_catalogue else min(-(-n_targets // TARGETS_PER_POOL), MAX_POOLS)

    def sample(self, rng: np.random.Generator, inputs: NDArray) -> tuple[NDArray, NDArray]:
        """Systematic sampling, for queries that end in `inputs`. -> sorted items and log-Q correction [size].

        A popular item of a favoured bucket may come more than once.
        """
        mass = self._bucket_mass
        favoured = np.bincount(self.buckets[inputs], minlength=len(mass)) * (self.size / len(inputs))
        draws = mass + self.bucket_share * (favoured - mass)
        points = np.interp(rng.random() + np.arange(self.size), _edges(draws), _edges(mass))
        pool = np.sort(self._order[np.searchsorted(self._mass[:-1], points, side="right")])
        expected = self.inclusion[pool] * draws[self.buckets[pool]] / mass[self.buckets[pool]]
        return pool, -np.log(expected).astype(np.float32)


def _edges(sizes: NDArray) -> NDArray:
    return np.concatenate([[0], sizes.cumsum()])


def seen_in_pool(items: NDArray, targets: NDArray, depths: NDArray, pool: NDArray) -> NDArray:
    """Whether an item of the sorted pool is the target, or before it in its history. -> [targets, pool].

    `targets` are indices into the flat histories `items`, and `depths` their places in their own history.
    """
    never = np.iinfo(np.int16).max
    opens = np.flatnonzero((np.diff(targets, prepend=-2) != 1) | (np.arange(len(targets)) % never == 0))
    closes = np.append(opens[1:], len(targets)) - 1
    lengths, counts = depths[closes] + 1, closes - opens + 1
    history = concatenated_ranges(targets[closes] - depths[closes], lengths)
    column = np.searchsorted(pool, items[history]).clip(max=len(pool) - 1)
    drawn = pool[column] == items[history]
    segment = np.repeat(np.arange(len(opens)), lengths)[drawn]
    met_at = (history[drawn] - targets[opens][segment]).clip(min=0).astype(np.int16)
    first_met = np.full((len(opens), len(pool)), never, np.int16)
    np.minimum.at(first_met.reshape(-1), segment * len(pool) + column[drawn], met_at)
    places = (targets - targets[opens].repeat(counts)).astype(np.int16)
    return first_met[:, np.searchsorted(pool, pool)].repeat(counts, axis=0) <= places[:, None]
