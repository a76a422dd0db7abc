"""Tests and intervals for the difference between two models, over users and training seeds.

A model's `scores` are [seeds, users]: what each of its runs scored on each user. Users are paired between the
models, and seeds are not. A model with one row has no variation between seeds to count.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

LEVEL = 0.05
FEWEST_SEEDS = 3  # two seeds say too little about their own spread


class Difference(NamedTuple):
    """A mean difference, its interval at 1 - `LEVEL`, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p: float


def difference(ours: NDArray, theirs: NDArray) -> Difference:
    """A t-test with users and seeds as crossed random effects, and Satterthwaite's degrees of freedom.

    With one row each, it is the paired t-test over users. One user gives no evidence.
    """
    by_user = ours.mean(axis=0) - theirs.mean(axis=0)
    mean, users = float(by_user.mean()), len(by_user)
    if users < 2:
        return Difference(mean, np.nan, np.nan, 1.0)
    variance = by_user.var(ddof=1) / users
    uncertainty = variance**2 / (users - 1)
    for scores in (ours, theirs):
        if len(scores) > 1:
            between, noise = _seed_variances(scores)
            variance += max(between - noise, 0)
            uncertainty += between**2 / (len(scores) - 1)
    error = np.sqrt(variance)
    if error < 1e-12:
        return Difference(mean, mean, mean, float(abs(mean) < 1e-12))
    freedom = max(variance**2 / uncertainty, 1)
    margin = error * stats.t.isf(LEVEL / 2, freedom)
    return Difference(mean, mean - margin, mean + margin, 2 * stats.t.sf(abs(mean) / error, freedom))


def _seed_variances(scores: NDArray) -> tuple[float, float]:
    """The variance of a model's mean by its seeds' spread, and the part that the users' spread holds too.

    That part is the noise of one run on one user.
    """
    seeds, users = scores.shape
    means = scores.mean(axis=1)
    residuals = scores - means[:, None] - scores.mean(axis=0) + means.mean()
    return means.var(ddof=1) / seeds, (residuals**2).sum() / ((seeds - 1) * (users - 1)) / scores.size


def ratio(ours: NDArray, theirs: NDArray) -> NDArray:
    """The ratio of two positive means, and the ends of its interval, by the delta method on its logarithm."""
    relative = difference(ours / ours.mean(), theirs / theirs.mean())
    return ours.mean() / theirs.mean() * np.exp([0, relative.low, relative.high])


def holm(p_values: NDArray) -> NDArray:
    """Holm's step-down correction, which bounds the chance of any false finding among these tests."""
    p_values = np.asarray(p_values)
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def once_per_user(values: pd.DataFrame) -> pd.DataFrame:
    """Rows by "fold" and "user" as one row for each user, whose folds are not independent.

    A column's mean is that of its folds' means.
    """
    folds = values.groupby(level="fold")
    parts = values.div(folds.size(), axis=0, level="fold").groupby(level="user").sum()
    return parts * len(parts) / folds.ngroups
