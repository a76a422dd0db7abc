"""The figures of a comparison on one data set: each run, each model's mean, and the tests between models."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from recbole.evaluator.register import smaller_metrics

from recbole_guesr.comparison import significance
from recbole_guesr.comparison.outcomes import Finished, Outcome, with_whole_counts

POPULARITY_GROUPS = 5
_TEST_COLUMNS = ["metric", "model", "other", "users", "difference", "low", "high", "p"]


class Standings:
    """Built from at least one finished run. Models keep the order in which they were listed.

    Attributes:
        by_seed: each model's finished runs, by seed and fold. Folds differ too much for means over different
            ones to be compared, so a seed counts only if it has the folds of the one that finished most.
        runs: the same runs, in one list for each model.
        splits: the "split" of each fold's record.
        counts_seeds: whether the tests count the variation between seeds.
    """

    def __init__(self, dataset: str, outcomes: list[Outcome], baseline: str | None = None) -> None:
        self.dataset, self.outcomes, self.baseline = dataset, outcomes, baseline
        self.labels = list(dict.fromkeys(outcome.label for outcome in outcomes))
        finished: dict[tuple[str, int], dict[int, Finished]] = {}
        for outcome in outcomes:
            if outcome.run is not None and not outcome.is_repeat:
                finished.setdefault((outcome.label, outcome.seed), {})[outcome.fold] = outcome.run
        self._example = max(finished.values(), key=len)
        self.splits = {fold: run.record["split"] for fold, run in self._example.items()}
        self.by_seed = {key: folds for key, folds in finished.items() if folds.keys() == self.splits.keys()}
        self.runs: dict[str, list[Finished]] = {}
        for (label, _), folds in self.by_seed.items():
            self.runs.setdefault(label, []).extend(folds.values())
        self.record = next(iter(self._example.values())).record
        self.metrics: list[str] = list(self.record["test_result"])
        self.headline: str = self.record["settings"]["valid_metric"].lower()
        self.decimals: int = self.record["settings"]["metric_decimal_place"]
        self.results = _results_table(dataset, outcomes)
        figures = self.results.set_index(["model", "seed"]).select_dtypes(float)
        by_model = figures[figures.index.isin(list(self.by_seed))].groupby("model", sort=False)
        self.means, self.spreads = by_model.mean(), by_model.std()
        self.counts_seeds = max(map(len, self.runs.values())) >= significance.FEWEST_SEEDS * len(self.splits)

    @cached_property
    def _scores(self) -> dict[str, dict[str, NDArray]]:
        """For each metric that has values by user, each model's scores, as `significance` takes them."""
        runs = {
            key: pd.concat({fold: run.users for fold, run in folds.items()}, names=["fold", "user"])
            for key, folds in self.by_seed.items()
        }
        scores = {}
        for metric in next(iter(runs.values())):
            values = pd.concat({key: users[metric] for key, users in runs.items()}, axis=1).dropna()
            if len(values):
                parts = significance.once_per_user(values)
                by_model = {label: parts[label].to_numpy().T for label in self.runs}
                scores[metric] = {
                    label: each if self.counts_seeds else each.mean(axis=0, keepdims=True)
                    for label, each in by_model.items()
                }
        return scores

    @cached_property
    def tests(self) -> pd.DataFrame:
        """A row for each metric and pair of models.

        For `p_holm` all pairs of a metric are one family, since the best model is only known after looking at
        them all. For `p_baseline` only those with the baseline are, which was named beforehand.
        """
        rows = [
            (metric, model, other, ours.shape[1], *significance.difference(ours, theirs))
            for metric, scores in sorted(self._scores.items())
            for (model, ours), (other, theirs) in combinations(scores.items(), 2)
        ]
        tests = pd.DataFrame(rows, columns=_TEST_COLUMNS)
        tests["p_holm"] = tests.groupby("metric")["p"].transform(significance.holm)
        if self.baseline:
            planned = tests[(tests["model"] == self.baseline) | (tests["other"] == self.baseline)]
            tests["p_baseline"] = planned.groupby("metric")["p"].transform(significance.holm)
        return tests.assign(counts_seeds=self.counts_seeds, dataset=self.dataset)

    @cached_property
    def _tests_by_pair(self) -> dict[tuple[str, frozenset[str]], Any]:
        return {(row.metric, frozenset((row.model, row.other))): row for row in self.tests.itertuples()}

    def p_value(self, metric: str, model: str, other: str) -> float | None:
        """The p-value of two models' difference, corrected for all pairs; None if there is no test."""
        test = self._tests_by_pair.get((metric, frozenset((model, other))))
        return test and test.p_holm

    def p_against_baseline(self, metric: str, model: str) -> float | None:
        test = self._tests_by_pair.get((metric, frozenset((model, self.baseline or model))))
        return test and test.p_baseline

    def improvement(self, metric: str, model: str) -> NDArray:
        """A model's gain over the baseline, as a share of the baseline's mean, and its interval. -> [3].

        A gain is a rise, or the fall of an error. What cannot be known is NaN.
        """
        if self.baseline is None or not self.has(metric, model) or not self.has(metric, self.baseline):
            return np.full(3, np.nan)
        ours, theirs = self.means.loc[[model, self.baseline], metric]
        if metric in self._scores and min(ours, theirs) > 0:
            ratios = significance.ratio(self._scores[metric][model], self._scores[metric][self.baseline])
            ratios **= 0.5 if metric == "rmse" else 1  # its values by user are squares
        else:
            ratios = np.array([ours / theirs if theirs else np.nan, np.nan, np.nan])
        return 1 - ratios[[0, 2, 1]] if _is_error(metric) else ratios - 1

    def has(self, metric: str, model: str) -> bool:
        return model in self.runs and metric in self.means and pd.notna(self.means.loc[model, metric])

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
        significant = all(p is not None and p < significance.LEVEL for p in p_values)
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
    return metric.removeprefix("valid_").partition("@")[0] in smaller_metrics


def _results_table(dataset: str, outcomes: list[Outcome]) -> pd.DataFrame:
    """A row for each model, fold and seed. A failed run has its reason under `error`, and no figures."""
    table = pd.DataFrame([_row(outcome) for outcome in outcomes])
    table.insert(1, "dataset", dataset)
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
        **outcome.run.rare_result,
        "train_seconds": round(outcome.run.train_seconds, 3),
        "epochs": len(record["epoch_seconds"]),
        "best_epoch": record["best_epoch"],
        "still_improving": outcome.run.cut_short,
        "trained_with_validation": outcome.run.took_in_validation,
        **outcome.run.conditions,
        "checkpoint": record["checkpoint"],
    }
