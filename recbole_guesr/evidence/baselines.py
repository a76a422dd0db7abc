"""Rules that only count, which a model has to beat. `rows` stand by user and then by time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recbole_guesr.data.interactions import Interactions
from recbole_guesr.evidence import own, trend
from recbole_guesr.evidence.queries import Queries


def recent_popularity(rows: Interactions, n_items: int) -> NDArray:
    """Each item's rows, decayed by their age where there is a clock. -> [n_items + 1]."""
    ages = (rows.times.max() - rows.times) / trend.period_of(rows.users, rows.times)
    return np.bincount(rows.items, 0.5 ** (ages / trend.HALF_LIVES[trend.LATELY]), n_items + 1).astype("f4")


class OwnItems:
    """A history's own items, by their rows decayed by age, and then the rest by recent popularity."""

    def __init__(self, rows: Interactions, n_items: int) -> None:
        self.half_life = own.HALF_LIVES[-1] * trend.period_of(rows.users, rows.times)
        popularity = recent_popularity(rows, n_items)
        self.popularity = popularity / popularity.max()

    def scores(self, queries: Queries) -> NDArray:
        """-> [n, n_items + 1]."""
        owners = queries.owners()
        times = np.zeros(len(owners)) if queries.times is None else queries.times
        weights = 0.5 ** ((times[queries.offsets[1:][owners] - 1] - times) / self.half_life)
        scores = np.tile(self.popularity / 1000, (len(queries), 1))
        scores[owners, queries.items] += 1
        np.add.at(scores, (owners, queries.items), weights)
        return scores


@dataclass(frozen=True)
class PCTMSettings:
    """The defaults are the published settings for Amazon Sports.

    Attributes:
        window, count_decay: a row d places after another counts d^-count_decay, for d up to `window`.
        tau: the weight of the uniform prior, in rows.
        head, recent_mass, history_decay: a history's `head` newest rows share `recent_mass` of its weight,
            each with `history_decay` times as much as the one after it. Older rows share the rest equally.
        popularity_weight: of an item's log popularity.
        max_length: how many of a history's rows are read.
    """

    window: int = 10
    count_decay: float = 0.5
    tau: float = 15_000
    head: int = 10
    recent_mass: float = 0.8
    history_decay: float = 0.7
    popularity_weight: float = 0.0
    max_length: int = 50


class PCTM:
    """Smoothed transition counts, pooled over a history (Petrov et al., RecSys 2026)."""

    def __init__(self, rows: Interactions, n_items: int, settings: PCTMSettings) -> None:
        self.settings, shape = settings, (n_items + 1, n_items + 1)
        counts = sparse.csr_array(shape, dtype=np.float32)
        for apart in range(1, settings.window + 1):
            first = np.flatnonzero(rows.users[:-apart] == rows.users[apart:])
            weights = np.full(len(first), apart**-settings.count_decay, np.float32)
            counts += sparse.csr_array((weights, (rows.items[first], rows.items[first + apart])), shape)
        self.transitions = (counts * np.float32(n_items / settings.tau)).log1p()
        self.prior = settings.popularity_weight * np.log1p(
            np.bincount(rows.items, minlength=n_items + 1), dtype="f4"
        )

    def scores(self, queries: Queries) -> NDArray:
        """-> [n, n_items + 1]."""
        settings, owners = self.settings, queries.owners()
        back = queries.offsets[1:][owners] - 1 - np.arange(len(owners))
        recent = np.where(back < settings.head, settings.history_decay**back, 0)
        older = (back >= settings.head) & (back < settings.max_length)
        weights = settings.recent_mass * _shares(recent, owners) + (1 - settings.recent_mass) * _shares(
            older, owners
        )
        shape = (len(queries), len(self.prior))
        histories = sparse.csr_array((_shares(weights, owners), (owners, queries.items)), shape, np.float32)
        histories.eliminate_zeros()
        return (histories @ self.transitions).toarray() + self.prior


def _shares(weights: NDArray, owners: NDArray) -> NDArray:
    return weights / np.bincount(owners, weights)[owners].clip(min=1e-30)
