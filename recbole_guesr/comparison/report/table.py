"""The cells of a comparison's table, as plain text: a row for each model, and columns for each data set."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from recbole.evaluator.register import metrics_dict

from recbole_guesr.comparison.outcomes import Finished
from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings

CUT_SHORT, HAS_RANKER, TOOK_IN = "†", "‡", "§"
MISSING = "-"
# A column's name may start with one of these, as in results.csv.
PREFIXES = {"valid_": "Validation ", "live_": "Live ", "new_": "New-user ", "rare_": "Rare "}


class Cell(NamedTuple):
    """Plain text, which each format escapes. `place` is 1 for the best figure and 2 for the second.

    `spread` is a standard deviation or an interval, with a space before it.
    """

    text: str
    place: int = 0
    spread: str = ""
    significant: bool = False


class Table(NamedTuple):
    """Every row starts with its name.

    Attributes:
        groups: each data set's name and number of columns; none if there is one data set.
        gains: for each model but the baseline, its improvement over that.
    """

    groups: list[tuple[str, int]]
    header: list[str]
    rows: list[list[Cell]]
    gains: list[list[Cell]]


def make_table(studies: list[Standings], columns: Sequence[str] = ()) -> Table:
    """`studies` has the standings on each data set. One alone leaves room for p-values and times."""
    first, alone = studies[0], len(studies) == 1
    shown = [(each, _columns(each, columns, alone)) for each in studies]
    cells = [(standings, metric) for standings, metrics in shown for metric in metrics]
    header = ["Model", *(metric_title(metric) for _, metric in cells)]
    rows = [
        [Cell(_marked(studies, label)), *(_figure(each, label, metric) for each, metric in cells)]
        for label in first.labels
    ]
    others = [label for label in first.labels if first.baseline not in (None, label)]
    gains = [
        [Cell(f"{label} vs {first.baseline}"), *(_gain(each, label, metric) for each, metric in cells)]
        for label in others
    ]
    if not alone:
        return Table([(each.dataset, len(metrics)) for each, metrics in shown], header, rows, gains)
    for title, texts in _extra_columns(first).items():
        header.append(title)
        for label, row in zip(first.labels, rows, strict=True):
            row.append(Cell(texts.get(label, MISSING)))
        for row in gains:
            row.append(Cell(""))
    return Table([], header, rows, gains)


def marked_on(studies: list[Standings], label: str, has: Callable[[Finished], bool]) -> list[str]:
    """The data sets on which a run of this model `has` something."""
    return [each.dataset for each in studies if any(map(has, each.runs.get(label, ())))]


def all_took_in(standings: Standings) -> bool:
    return all(run.took_in_validation for runs in standings.runs.values() for run in runs)


def metric_title(metric: str) -> str:
    """NDCG@10 for ndcg@10."""
    prefix = next((each for each in PREFIXES if metric.startswith(each)), "")
    name, at, k = metric.removeprefix(prefix).partition("@")
    return PREFIXES.get(prefix, "") + metrics_dict[name].__name__ + at + k


def p_text(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _columns(standings: Standings, chosen: Sequence[str], alone: bool) -> list[str]:
    """Side by side, there is room for one length of list."""
    length = standings.headline.partition("@")[2]
    usual = [name for name in standings.metrics if alone or name.partition("@")[2] in ("", length)]
    return list(chosen) or usual


def _extra_columns(standings: Standings) -> dict[str, dict[str, str]]:
    """By title, each model's p-value against the best or the baseline, and its training time."""
    metric, best, labels = standings.headline, standings.ranked()[0], standings.labels
    if standings.baseline:
        title = f"p vs {standings.baseline}"
        p_values = {label: standings.p_against_baseline(metric, label) for label in labels}
    else:
        title, p_values = "p vs best", {label: standings.p_value(metric, label, best) for label in labels}
    tested = {label: p_text(p) for label, p in p_values.items() if p is not None}
    times = standings.means["train_seconds"].map(duration).to_dict()
    return ({title: tested} if tested else {}) | {"Training time": times}


def _marked(studies: list[Standings], label: str) -> str:
    mixed = [standings for standings in studies if not all_took_in(standings)]
    marks = {
        CUT_SHORT: marked_on(studies, label, lambda run: run.cut_short),
        HAS_RANKER: marked_on(studies, label, lambda run: run.has_ranker),
        TOOK_IN: marked_on(mixed, label, lambda run: run.took_in_validation),
    }
    return " ".join([label, *(mark for mark, datasets in marks.items() if datasets)])


def _figure(standings: Standings, label: str, metric: str) -> Cell:
    if not standings.has(metric, label):
        return Cell(MISSING if label in standings.runs else "failed")
    mean, spread = standings.means.loc[label, metric], standings.spreads.loc[label, metric]
    place = standings.places(metric)[label]
    is_marked = place <= 2 and len(standings.runs) > 1 and not standings.scores_nothing(metric, label)
    return Cell(
        f"{mean:.{standings.decimals}f}",
        int(place) if is_marked else 0,
        "" if pd.isna(spread) else f" ± {spread:.{standings.decimals}f}",
        not standings.baseline and standings.wins_clearly(metric, label),
    )


def _gain(standings: Standings, label: str, metric: str) -> Cell:
    gain, low, high = 100 * standings.improvement(metric, label)
    if np.isnan(gain):
        return Cell(MISSING)
    p = standings.p_against_baseline(metric, label)
    interval = f" [{low:+.1f}, {high:+.1f}]" if np.isfinite([low, high]).all() else ""
    return Cell(f"{gain:+.1f}%", 0, interval, p is not None and p < LEVEL)
