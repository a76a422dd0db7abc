"""Pools of negatives, each shared by a run of a step's targets."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel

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

    def sample(self, rng: np.random.Generator, inputs: NDArray) -> tuple[NDArray, NDArray]:
        """Systematic sampling, for queries that end in `inputs`: a pool for each `run_length` of them.

        A popular item of a favoured bucket may come more than once.

        Returns:
            Each pool's items, sorted, and their log-Q corrections, [pools, size].
        """
        whole_catalogue = self.size == len(self._order)
        count = 1 if whole_catalogue else min(-(-len(inputs) // TARGETS_PER_POOL), MAX_POOLS)
        mass, runs = self._bucket_mass, np.arange(len(inputs)) // run_length(len(inputs), count)
        met = np.bincount(runs * len(mass) + self.buckets[inputs], minlength=count * len(mass))
        met = met.reshape(count, -1)
        draws = mass + self.bucket_share * (met * (self.size / met.sum(axis=1, keepdims=True)) - mass)
        grids = rng.random((count, 1)) + np.arange(self.size)
        edges = _edges(mass)
        points = [np.interp(grid, _edges(own), edges) for grid, own in zip(grids, draws, strict=True)]
        pools = np.sort(self._order[np.searchsorted(self._mass[:-1], points, side="right")])
        buckets = self.buckets[pools]
        expected = self.inclusion[pools] * np.take_along_axis(draws, buckets, axis=1) / mass[buckets]
        return pools, -np.log(expected).astype(np.float32)


def run_length(n_targets: int, n_pools: int) -> int:
    """How many targets in a row share a pool. The last pool may have fewer."""
    return -(-n_targets // n_pools)


def _edges(sizes: NDArray) -> NDArray:
    return np.concatenate([[0], sizes.cumsum()])


@kernel
def seen_in_pools(
    items: NDArray, targets: NDArray, reaches: NDArray, pools: NDArray, edges: NDArray, n_items: int
) -> NDArray:
    """Whether an item of a target's pool is that target, or one of `reaches` before it. -> [targets, size].

    `targets` are indices into the flat histories `items`. Sorted pool p serves those from `edges[p]` up to
    `edges[p + 1]`.
    """
    size = pools.shape[1]
    seen, columns = np.zeros((len(targets), size), np.bool_), np.full(n_items, -1, np.int16)
    for pool in range(len(pools)):
        for column in range(size - 1, -1, -1):
            columns[pools[pool, column]] = column
        for index in range(edges[pool], edges[pool + 1]):
            target, first = targets[index], targets[index] - reaches[index]
            if (
                index > edges[pool]
                and targets[index - 1] + 1 == target
                and reaches[index - 1] + 1 == reaches[index]
            ):
                first, line, before = target, seen[index], seen[index - 1]
                for column in range(size):
                    line[column] = before[column]
            for place in range(first, target + 1):
                column = columns[items[place]]
                while 0 <= column < size and pools[pool, column] == items[place]:
                    seen[index, column] = True
                    column += 1
        for column in range(size):
            columns[pools[pool, column]] = -1
    return seen
