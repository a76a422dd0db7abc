"""The table of a comparison: its cells, caption and notes, as plain text."""

from typing import NamedTuple

import pandas as pd
from recbole.evaluator.register import metrics_dict

from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.training.summary import summarise_split

CUT_SHORT, HAS_RANKER = "†", "‡"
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
    splits: list[str]


def make_table(standings: Standings) -> Table:
    header = ["Model", *map(metric_title, standings.metrics), "p vs best", "Training time"]
    rows = [_row(standings, label) for label in standings.labels]
    return Table(_caption(standings), header, rows, _notes(standings), _splits(standings))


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
    runs = standings.runs[label]
    marks = [CUT_SHORT] if any(run.cut_short for run in runs) else []
    if runs[0].has_ranker:
        marks.append(HAS_RANKER)
    return [
        Cell(" ".join([label, *marks])),
        *(_figure(standings, label, metric) for metric in standings.metrics),
        Cell(p_text(standings.p_value(standings.headline, label, standings.ranked()[0]))),
        Cell(duration(standings.means.loc[label, "train_seconds"])),
    ]


def _figure(standings: Standings, label: str, metric: str) -> Cell:
    mean, spread = standings.means.loc[label, metric], standings.spreads.loc[label, metric]
    place = standings.places(metric)[label]
    is_marked = place <= 2 and len(standings.runs) > 1 and not standings.scores_nothing(metric, label)
    return Cell(
        f"{mean:.{standings.decimals}f}",
        int(place) if is_marked else 0,
        "" if pd.isna(spread) else f" ± {spread:.{standings.decimals}f}",
        standings.wins_clearly(metric, label),
    )


def _caption(standings: Standings) -> str:
    counts = {"folds": len(standings.splits), "training seeds": standings.results["seed"].nunique()}
    over = " and ".join(f"{count} {name}" for name, count in counts.items() if count > 1)
    figures = f"mean ± standard deviation over {over}" if over else "one training seed"
    return "Test results on {dataset} under protocol {protocol}: ".format(**standings.record) + f"{figures}."


def _splits(standings: Standings) -> list[str]:
    """A paragraph for each fold, and one if they do not agree on whether to hide seen items."""
    texts = {fold: ". ".join(summarise_split(split).splitlines()) for fold, split in standings.splits.items()}
    if list(texts) == [0]:
        return [f"{texts[0]}."]
    paragraphs = [f"Fold {fold}: {text}." for fold, text in texts.items()]
    hiding = [str(fold) for fold, split in standings.splits.items() if split["exclude_seen"]]
    if 0 < len(hiding) < len(texts):
        paragraphs.append(
            f"The folds differ: seen items are hidden in fold {', '.join(hiding)}, and are candidates in the "
            "others. Give --exclude_seen=true or false for one rule."
        )
    return paragraphs


def _notes(standings: Standings) -> list[str]:
    notes, runs = [], [run for each in standings.runs.values() for run in each]
    if standings.record["protocol"] == "future":
        notes.append(
            "Figures are for returning users' next visits. results.csv has the live and new queries."
        )
    if standings.record["settings"].get("take_in_validation"):
        notes.append("Each model was trained again with the validation rows before its test.")
    if len(standings.runs) > 1:
        notes.append("The best figure is bold and the second best underlined, unless it is a score of zero.")
    if len(standings.tests):
        notes.append(
            f"A star marks a best figure that differs from every other model's at p < {LEVEL}, in a paired, "
            f"two-sided t-test over {standings.tests['users'].max():,} users, with Holm's correction for all "
            f"pairs of models. The column of p-values is for {metric_title(standings.headline)}."
        )
        if len(standings.splits) > 1:
            notes.append("The test pairs a user's results fold by fold, and counts each user once.")
    if any(run.has_ranker for run in runs):
        notes.append(f"{HAS_RANKER} Its evidence ranker was fitted on the validation rows.")
    if any(run.cut_short for run in runs):
        notes.append(f"{CUT_SHORT} A run reached its epoch limit while still improving on validation data.")
    failed = standings.results[standings.results["status"] == "failed"]
    has_folds = standings.results["fold"].any()
    for (label, fold, error), seeds in failed.groupby(["model", "fold", "error"], sort=False)["seed"]:
        where = f" in fold {fold}" if has_folds else ""
        notes.append(f"{label} failed{where} with seed {', '.join(map(str, seeds))}: {error}")
    return notes
