"""The figures of a comparison: each run, each model's mean, and the tests between models."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from recbole.evaluator.register import smaller_metrics

from recbole_guesr.comparison.outcomes import Finished, Outcome, with_whole_counts
from recbole_guesr.comparison.significance import LEVEL, pairwise_tests

POPULARITY_GROUPS = 5


class Standings:
    """Built from at least one finished run. Models keep the order in which they were listed.

    Attributes:
        by_fold: each model's finished runs, by fold. Folds differ too much for means over different ones to
            be compared, so all have those of the model that finished most. One that lacks any is left out.
        runs: the same runs, in one list for each model.
        splits: the "split" of each fold's record.
    """

    def __init__(self, outcomes: list[Outcome]) -> None:
        self.outcomes = outcomes
        self.labels = list(dict.fromkeys(outcome.label for outcome in outcomes))
        finished: dict[str, dict[int, list[Finished]]] = {}
        for outcome in outcomes:
            if outcome.run is not None:
                finished.setdefault(outcome.label, {}).setdefault(outcome.fold, []).append(outcome.run)
        self._example = {fold: runs[0] for fold, runs in max(finished.values(), key=len).items()}
        self.splits = {fold: run.record["split"] for fold, run in self._example.items()}
        self.by_fold = {
            label: folds for label, folds in finished.items() if folds.keys() == self.splits.keys()
        }
        self.runs = {label: list(chain(*folds.values())) for label, folds in self.by_fold.items()}
        self.record = next(iter(self.runs.values()))[0].record
        self.metrics: list[str] = list(self.record["test_result"])
        self.headline: str = self.record["settings"]["valid_metric"].lower()
        self.decimals: int = self.record["settings"]["metric_decimal_place"]
        self.results = _results_table(outcomes)
        counted = self.results[(self.results["status"] == "ok") & self.results["model"].isin(self.runs)]
        figures = counted.set_index(["model", "fold"]).select_dtypes(float)
        self.means = figures.groupby(["model", "fold"], sort=False).mean().groupby("model", sort=False).mean()
        self.spreads = figures.groupby("model", sort=False).std()

    @cached_property
    def by_user(self) -> dict[str, pd.DataFrame]:
        """Each model's metrics for each fold and user, averaged over its seeds."""
        return {
            label: pd.concat(
                {fold: sum(run.users for run in runs) / len(runs) for fold, runs in folds.items()},
                names=["fold", "user"],
            )
            for label, folds in self.by_fold.items()
        }

    @cached_property
    def tests(self) -> pd.DataFrame:
        return pairwise_tests(self.by_user)

    @cached_property
    def _p_values(self) -> dict[tuple[str, frozenset[str]], float]:
        return {
            (row.metric, frozenset((row.model, row.other))): row.p_holm for row in self.tests.itertuples()
        }

    def p_value(self, metric: str, model: str, other: str) -> float | None:
        """The corrected p-value of two models' difference; None if the metric has no values by user."""
        return self._p_values.get((metric, frozenset((model, other))))

    def places(self, metric: str) -> pd.Series:
        """1 for the best mean and 2 for the next. Means that print alike share a place."""
        return self.means[metric].round(self.decimals).rank(method="min", ascending=_is_error(metric))

    def scores_nothing(self, metric: str, model: str) -> bool:
        """Whether a mean prints as zero where more is better, and so earns no mark."""
        return not _is_error(metric) and round(self.means.loc[model, metric], self.decimals) == 0

    def ranked(self) -> list[str]:
        """The models that finished, best first by the validation metric's test value."""
        return list(self.places(self.headline).sort_values(kind="stable").index)

    def wins_clearly(self, metric: str, model: str) -> bool:
        """Whether a model is best, and differs significantly from every other."""
        p_values = [self.p_value(metric, model, other) for other in self.runs if other != model]
        significant = all(p is not None and p < LEVEL for p in p_values)
        is_best = self.places(metric)[model] == 1 and not self.scores_nothing(metric, model)
        return bool(p_values) and significant and is_best

    @cached_property
    def by_popularity(self) -> pd.DataFrame:
        """Each model's mean outcome in groups of about equally many test targets, rarest items first."""
        counts = np.concatenate([run.targets["popularity"] for run in self._example.values()])
        shares = np.arange(1, POPULARITY_GROUPS + 1) / POPULARITY_GROUPS
        tops = np.unique(np.quantile(counts, shares, method="lower"))
        means = {}
        for label, runs in self.runs.items():
            targets = pd.concat([run.targets for run in runs])
            means[label] = (
                targets["outcome"].groupby(tops.searchsorted(targets["popularity"].to_numpy())).mean()
            )
        groups = pd.Series(counts).groupby(tops.searchsorted(counts)).agg(["min", "max", "size"])
        return pd.DataFrame(means).reindex(groups.index).set_axis(pd.MultiIndex.from_frame(groups))


def _is_error(metric: str) -> bool:
    return metric.partition("@")[0] in smaller_metrics


def _results_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """A row for each model, fold and seed. A failed run has its reason under `error`, and no figures."""
    table = pd.DataFrame([_row(outcome) for outcome in outcomes])
    table["error"] = [outcome.error for outcome in outcomes]
    return with_whole_counts(table).astype({"epochs": "Int64"})


def _row(outcome: Outcome) -> dict[str, Any]:
    status = "failed" if outcome.run is None else "ok"
    row = {"model": outcome.label, "fold": outcome.fold, "seed": outcome.seed, "status": status}
    if outcome.run is None:
        return row
    record = outcome.run.record
    others = record.get("kinds", {}) | {"valid": record["best_valid_result"] or {}}
    return row | {
        **record["test_result"],
        **{f"{kind}_{name}": value for kind, result in others.items() for name, value in result.items()},
        "train_seconds": round(outcome.run.train_seconds, 3),
        "epochs": len(record["epoch_seconds"]),
        "best_epoch": record["best_epoch"],
        "still_improving": outcome.run.cut_short,
        "dataset": record["dataset"],
        **outcome.run.conditions,
        "checkpoint": record["checkpoint"],
    }
