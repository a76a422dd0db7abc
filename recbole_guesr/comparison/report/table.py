"""The table of a comparison: its cells, caption and notes, as plain text."""

from typing import NamedTuple

import pandas as pd
from recbole.evaluator.register import metrics_dict

from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings

CUT_SHORT = "†"
_MISSING = "-"


class Cell(NamedTuple):
    """Plain text, which each format escapes. `place` is 1 for the best figure and 2 for the second."""

    text: str
    place: int = 0
    spread: str = ""
    significant: bool = False


class Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]


def make_table(standings: Standings) -> Table:
    header = ["Model", *map(metric_title, standings.metrics), "p vs best", "Training time"]
    rows = [_row(standings, label) for label in standings.labels]
    return Table(_caption(standings), header, rows, _notes(standings))


def metric_title(metric: str) -> str:
    """NDCG@10 for ndcg@10."""
    name, at, k = metric.partition("@")
    return metrics_dict[name].__name__ + at + k


def p_text(p: float | None) -> str:
    return _MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _row(standings: Standings, label: str) -> list[Cell]:
    if label not in standings.runs:
        return [Cell(label), Cell("failed"), *[Cell(_MISSING)] * (len(standings.metrics) + 1)]
    mark = f" {CUT_SHORT}" if any(run.cut_short for run in standings.runs[label]) else ""
    return [
        Cell(label + mark),
        *(_figure(standings, label, metric) for metric in standings.metrics),
        Cell(p_text(standings.p_value(standings.headline, label, standings.ranked()[0]))),
        Cell(duration(standings.means.loc[label, "train_seconds"])),
    ]


def _figure(standings: Standings, label: str, metric: str) -> Cell:
    mean, spread = standings.means.loc[label, metric], standings.spreads.loc[label, metric]
    place = standings.places(metric)[label]
    return Cell(
        f"{mean:.{standings.decimals}f}",
        int(place) if place <= 2 and len(standings.runs) > 1 else 0,
        "" if pd.isna(spread) else f" ± {spread:.{standings.decimals}f}",
        standings.wins_clearly(metric, label),
    )


def _caption(standings: Standings) -> str:
    seeds = len(standings.outcomes) // len(standings.labels)
    figures = f"mean ± standard deviation over {seeds} training seeds" if seeds > 1 else "one training seed"
    return "Test results on {dataset} under protocol {protocol}: ".format(**standings.record) + f"{figures}."


def _notes(standings: Standings) -> list[str]:
    notes = []
    if len(standings.runs) > 1:
        notes.append("The best figure is bold and the second best underlined.")
    if len(standings.tests):
        notes.append(
            f"A star marks a best figure that differs from every other model's at p < {LEVEL}, in a paired, "
            f"two-sided t-test over {standings.tests['users'].max():,} users, with Holm's correction for all "
            f"pairs of models. The column of p-values is for {metric_title(standings.headline)}."
        )
    if any(run.cut_short for runs in standings.runs.values() for run in runs):
        notes.append(f"{CUT_SHORT} A run reached its epoch limit while still improving on validation data.")
    failed = standings.results[standings.results["status"] == "failed"]
    for (label, error), seeds in failed.groupby(["model", "error"], sort=False)["seed"]:
        notes.append(f"{label} failed with seed {', '.join(map(str, seeds))}: {error}")
    return notes
