"""The figures of a comparison: each run, each model over its seeds, and the tests between models."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from recbole.evaluator.register import smaller_metrics

from recbole_guesr.comparison.outcomes import Finished, Outcome
from recbole_guesr.comparison.significance import LEVEL, pairwise_tests

POPULARITY_GROUPS = 5


class Standings:
    """Built from at least one finished run. Models keep the order in which they were listed."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self.outcomes = outcomes
        self.labels = list(dict.fromkeys(outcome.label for outcome in outcomes))
        self.runs: dict[str, list[Finished]] = {}
        for outcome in outcomes:
            if outcome.run is not None:
                self.runs.setdefault(outcome.label, []).append(outcome.run)
        self.record = next(iter(self.runs.values()))[0].record
        self.metrics: list[str] = list(self.record["test_result"])
        self.headline: str = self.record["settings"]["valid_metric"].lower()
        self.decimals: int = self.record["settings"]["metric_decimal_place"]
        self.results = _results_table(outcomes)
        finished = self.results[self.results["status"] == "ok"]
        by_model = finished.groupby("model", sort=False)[[*self.metrics, "train_seconds"]]
        self.means, self.spreads = by_model.mean(), by_model.std()

    @cached_property
    def by_user(self) -> dict[str, pd.DataFrame]:
        """Each model's table of users by metrics, averaged over its seeds."""
        return {label: sum(run.users for run in runs) / len(runs) for label, runs in self.runs.items()}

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
        smaller_is_better = metric.partition("@")[0] in smaller_metrics
        return self.means[metric].round(self.decimals).rank(method="min", ascending=smaller_is_better)

    def ranked(self) -> list[str]:
        """The models that finished, best first by the validation metric's test value."""
        return list(self.places(self.headline).sort_values(kind="stable").index)

    def wins_clearly(self, metric: str, model: str) -> bool:
        """Whether a model is best, and differs significantly from every other."""
        p_values = [self.p_value(metric, model, other) for other in self.runs if other != model]
        significant = all(p is not None and p < LEVEL for p in p_values)
        return bool(p_values) and significant and self.places(metric)[model] == 1

    @cached_property
    def by_popularity(self) -> pd.DataFrame:
        """Each model's mean outcome in groups of about equally many test targets, rarest items first."""
        counts = next(iter(self.runs.values()))[0].targets["popularity"].to_numpy()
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


def _results_table(outcomes: list[Outcome]) -> pd.DataFrame:
    """A row for each model and seed. A failed run has its reason under `error`, and no figures."""
    table = pd.DataFrame([_row(outcome) for outcome in outcomes])
    table["error"] = [outcome.error for outcome in outcomes]
    return table.astype({name: "Int64" for name in ("epochs", "best_epoch") if name in table})


def _row(outcome: Outcome) -> dict[str, Any]:
    row = {"model": outcome.label, "seed": outcome.seed, "status": "failed" if outcome.run is None else "ok"}
    if outcome.run is None:
        return row
    record = outcome.run.record
    return row | {
        **record["test_result"],
        **{f"valid_{name}": value for name, value in (record["best_valid_result"] or {}).items()},
        "train_seconds": round(outcome.run.train_seconds, 3),
        "epochs": len(record["epoch_seconds"]),
        "best_epoch": record["best_epoch"],
        "still_improving": outcome.run.cut_short,
        **{key: record[key] for key in ("dataset", "protocol", "checkpoint")},
    }
