"""Rules that only count, which a model has to beat. `rows` stand by user and then by time."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from recbole_guesr.data.clock import end_of
from recbole_guesr.data.interactions import Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import own, trend
from recbole_guesr.settings.base import Positive, Settings, Share, Size, Weight


def recent_popularity(rows: Interactions, n_items: int) -> NDArray:
    """Each item's rows, decayed by their age where there is a clock. -> [n_items + 1]."""
    ages = np.maximum(end_of(rows.times) - rows.times, 0) / trend.period_of(rows.users, rows.times)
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


class PCTMSettings(Settings):
    """The defaults are the published settings for Amazon Sports."""

    window: Annotated[int, Field(ge=1, le=100)] = 10
    """The farthest that a counted item stands after another."""
    count_decay: Weight = 0.5
    """An item d places after another counts d to the minus this."""
    tau: Positive = 15_000.0
    """The weight of the uniform prior, in rows."""
    head: Size = 10
    """How many of a history's newest rows share `recent_mass` of its weight. Older rows share the rest."""
    recent_mass: Share = 0.8
    """The share of a history's weight that its newest rows have together."""
    history_decay: Share = 0.7
    """Each of those newest rows weighs this much of the one after it."""
    popularity_weight: float = 0.0
    """The weight of an item's log popularity."""
    max_length: Size = 50
    """How many of a history's rows are read."""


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
