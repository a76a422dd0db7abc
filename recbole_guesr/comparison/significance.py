"""Paired, two-sided tests over users, corrected for the number of pairs of models."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05
_COLUMNS = ["metric", "model", "other", "users", "difference", "p", "p_holm"]


def paired_p(differences: np.ndarray) -> float:
    """The two-sided t-test of a mean difference of zero. [users]. One user gives no evidence."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    if np.allclose(differences, differences[0], atol=0):
        return 0.0
    return float(stats.ttest_1samp(differences, 0, alternative="two-sided").pvalue)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down correction, which bounds the chance of any false finding among these tests."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)


def pairwise_tests(by_user: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each metric and pair of models, from each model's metrics by "fold" and "user".

    All pairs of a metric are one family, since the best model is only known after looking at them all.
    """
    rows = []
    for (model, ours), (other, theirs) in combinations(by_user.items(), 2):
        for metric, column in (ours - theirs).items():
            if column.notna().any():
                differences = _parts_of_users(column.dropna())
                rows.append(
                    (metric, model, other, len(differences), differences.mean(), paired_p(differences))
                )
    tests = pd.DataFrame(rows, columns=_COLUMNS[:-1])
    tests["p_holm"] = tests.groupby("metric")["p"].transform(lambda family: holm(family.to_numpy()))
    return tests.sort_values("metric", kind="stable", ignore_index=True)


def _parts_of_users(differences: pd.Series) -> np.ndarray:
    """One value for each user, whose folds are not independent. Their mean is that of the folds' means."""
    folds = differences.groupby(level="fold")
    parts = (differences / folds.transform("size")).groupby(level="user").sum()
    return parts.to_numpy() * len(parts) / folds.ngroups
