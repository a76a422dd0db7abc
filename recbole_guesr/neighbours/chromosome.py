"""The paper's binary chromosome (section 3.1): the number of clusters, then a centre and a size for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recbole_guesr.errors import UserError
from recbole_guesr.neighbours.kernels import NO_CLUSTER


class Clusters(NamedTuple):
    """A decoded chromosome. Users count from 0. A size includes the centre: it is the paper's alpha + 1."""

    centres: tuple[int, ...]
    sizes: tuple[int, ...]


def pair_share(sizes: Sequence[int] | np.ndarray) -> float:
    """The share of all pairs of users that lie within a cluster."""
    counts = np.asarray(sizes, dtype=np.int64)
    total = counts.sum()
    return float((counts * (counts - 1)).sum() / (total * (total - 1))) if total > 1 else 1.0


def to_integers(bits: np.ndarray) -> np.ndarray:
    """Read the last axis as a binary number, most significant bit first. [..., width] -> [...]."""
    return bits @ (1 << np.arange(bits.shape[-1])[::-1])


def distinct_users(identifiers: np.ndarray, n_users: int) -> tuple[int, ...]:
    """Identifiers (from 1) to users (from 0). Those out of range wrap; a repeat takes the next free user."""
    users: dict[int, None] = {}
    for user in ((identifiers - 1) % n_users).tolist():
        while user in users:
            user = (user + 1) % n_users
        users[user] = None
    return tuple(users)


def apportion(weights: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers in proportion to `weights` that sum to `total`; equal ones if all weights are 0."""
    running = np.cumsum(weights if weights.any() else np.ones_like(weights))
    return np.diff(np.rint(running / running[-1] * total), prepend=0).astype(np.int64)


def even_out(sizes: np.ndarray, max_pair_share: float) -> np.ndarray:
    """Move the sizes toward their mean until they meet the budget, which equal sizes must be able to."""
    if pair_share(sizes) <= max_pair_share:
        return sizes
    total, deviations = sizes.sum(), sizes - sizes.mean()
    allowed_spread = max_pair_share * total * (total - 1) + total - total**2 / len(sizes)
    shrunk = sizes.mean() + deviations * np.sqrt(max(allowed_spread, 0) / np.square(deviations).sum())
    sizes = np.floor(shrunk).astype(np.int64)
    while sizes.sum() < total:
        sizes[sizes.argmin()] += 1
    while pair_share(sizes) > max_pair_share:
        largest, smallest = sizes.argmax(), sizes.argmin()
        sizes[largest] -= 1
        sizes[smallest] += 1
    return sizes


@dataclass(frozen=True)
class Encoding:
    """The layout of the bits, and the repair that makes any bit string a partition within the limits."""

    n_users: int
    min_clusters: int
    max_clusters: int
    min_cluster_size: int
    max_pair_share: float

    @cached_property
    def cluster_counts(self) -> range:
        """The numbers of clusters for which some partition meets every limit."""
        most = min(self.max_clusters, self.n_users // self.min_cluster_size)
        if most < self.min_clusters:
            raise UserError(
                f"{self.n_users} users cannot fill min_clusters={self.min_clusters} clusters of "
                f"min_cluster_size={self.min_cluster_size}. Lower either, or use UserKNN."
            )
        for count in range(self.min_clusters, most + 1):
            least_share = pair_share(apportion(np.ones(count), self.n_users))
            if least_share <= self.max_pair_share:
                return range(count, most + 1)
        raise UserError(
            f"max_pair_share={self.max_pair_share:g} is out of reach: {self.n_users} users in at most {most} "
            f"clusters compare {least_share:.4f} of their pairs. Raise max_pair_share, or allow more "
            "clusters through max_clusters and min_cluster_size."
        )

    @cached_property
    def widths(self) -> tuple[int, int, int]:
        """Bits for the number of clusters, for a centre, and for a size: the paper's X_k, X_C and X_alpha."""
        largest_alpha = self.n_users - (self.cluster_counts[0] - 1) * self.min_cluster_size - 1
        return self.cluster_counts[-1].bit_length(), self.n_users.bit_length(), largest_alpha.bit_length()

    @property
    def gene_widths(self) -> list[int]:
        """The number of clusters is the first gene; each other gene is a centre and its size."""
        count_bits, centre_bits, size_bits = self.widths
        return [count_bits] + [centre_bits + size_bits] * self.cluster_counts[-1]

    def decode(self, bits: np.ndarray) -> Clusters:
        """Read a chromosome [bits]. One that is already valid is read as it stands."""
        count_bits, centre_bits, size_bits = self.widths
        counts = self.cluster_counts
        count = counts[(int(to_integers(bits[:count_bits])) - counts[0]) % len(counts)]
        genes = bits[count_bits:].reshape(-1, centre_bits + size_bits)[:count]
        centres = distinct_users(to_integers(genes[:, :centre_bits]), self.n_users)
        return Clusters(centres, self._repair(to_integers(genes[:, centre_bits:]) + 1))

    def _repair(self, sizes: np.ndarray) -> tuple[int, ...]:
        """Each cluster gets the minimum size, and other users in proportion to what it asks above that."""
        least = self.min_cluster_size
        sizes = least + apportion(np.maximum(sizes - least, 0), self.n_users - least * len(sizes))
        return tuple(even_out(sizes, self.max_pair_share).tolist())


def assign(clusters: Clusters, nearest_first: Callable[[int], np.ndarray]) -> np.ndarray:
    """Each centre takes its nearest free users, earlier genes first. Returns each user's cluster [users]."""
    labels = np.full(sum(clusters.sizes), NO_CLUSTER, np.int32)
    labels[list(clusters.centres)] = np.arange(len(clusters.centres))
    for label, (centre, size) in enumerate(zip(*clusters, strict=True)):
        order = nearest_first(centre)
        labels[order[labels[order] == NO_CLUSTER][: size - 1]] = label
    return labels
