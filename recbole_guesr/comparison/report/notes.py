"""The words round a comparison's table. A note explains only what the table shows."""

from typing import NamedTuple

from recbole_guesr.comparison.outcomes import RARE_SHARE
from recbole_guesr.comparison.report.table import (
    CUT_SHORT,
    HAS_RANKER,
    PREFIXES,
    TOOK_IN,
    Table,
    all_took_in,
    marked_on,
    metric_title,
)
from recbole_guesr.comparison.significance import FEWEST_SEEDS, LEVEL
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.training.summary import summarise_split

_COLUMN_NOTES = {
    PREFIXES["rare_"]: f"Rare targets are the {RARE_SHARE:.0%} whose items have the fewest training rows.",
    PREFIXES["live_"]: "A live query is a later visit in the test period, with all before it as input.",
    PREFIXES["new_"]: "A new user's query is their first visit, with no history.",
}
_MARK_NOTES = {
    HAS_RANKER: "Its evidence ranker was fitted on the validation rows.",
    TOOK_IN: "It was trained again with the validation rows before its test.",
}


class Words(NamedTuple):
    """`splits` has a paragraph for each data set and fold."""

    caption: str
    notes: list[str]
    splits: list[str]


def describe(studies: list[Standings], table: Table) -> Words:
    notes = [*_figure_notes(studies, table), *_test_notes(studies, table), *_mark_notes(studies, table)]
    splits = []
    for standings in studies:
        start = f"{standings.dataset}: " if len(studies) > 1 else ""
        notes += [start + text for text in _failures(standings)]
        splits += [start + text for text in _splits(standings)]
    return Words(_caption(studies, table), notes, splits)


def method(standings: Standings) -> str:
    """What the tests count, in a sentence."""
    if standings.counts_seeds:
        return "Tests are two-sided t-tests that count the variation between seeds as well as between users."
    text = "Tests are two-sided t-tests, paired over users."
    if {each.label for each in standings.outcomes if each.is_repeat} >= set(standings.runs):
        return text
    return f"{text} With fewer than {FEWEST_SEEDS} seeds, they ignore the variation between seeds."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _where(studies: list[Standings], datasets: list[str]) -> str:
    """Nothing, if those are all the data sets."""
    return "" if len(datasets) == len(studies) else f" on {_listed(datasets)}"


def _caption(studies: list[Standings], table: Table) -> str:
    by_protocol: dict[str, list[str]] = {}
    for standings in studies:
        by_protocol.setdefault(standings.record["protocol"], []).append(standings.dataset)
    data = ", and ".join(f"on {_listed(names)} under protocol {key}" for key, names in by_protocol.items())
    counts = {
        "folds": max(len(each.splits) for each in studies),
        "training seeds": max(len({seed for _, seed in each.by_seed}) for each in studies),
    }
    over = " and ".join(f"{count} {name}" for name, count in counts.items() if count > 1)
    has_spread = any(cell.spread for row in table.rows for cell in row)
    return f"Test results {data}: " + (
        f"mean ± standard deviation over {over}." if has_spread else "one run each."
    )


def _figure_notes(studies: list[Standings], table: Table) -> list[str]:
    notes = []
    if future := [each.dataset for each in studies if each.record["protocol"] == "future"]:
        notes.append(f"Figures{_where(studies, future)} are for returning users' next visits.")
    notes += [note for start, note in _COLUMN_NOTES.items() if any(t.startswith(start) for t in table.header)]
    if took_in := [each.dataset for each in studies if all_took_in(each)]:
        where = _where(studies, took_in)
        notes.append(f"Each model was trained again with the validation rows before its test{where}.")
    once = dict.fromkeys(
        each.label for study in studies for each in study.outcomes if each.is_repeat and each.run
    )
    if once:
        notes.append(f"No seed changes {_listed(list(once))}, so one run stands for all seeds.")
    places = {cell.place for row in table.rows for cell in row}
    if 1 in places:
        notes.append(f"The best figure is bold{', and the second best underlined' if 2 in places else ''}.")
    return notes


def _test_notes(studies: list[Standings], table: Table) -> list[str]:
    first, notes = studies[0], []
    starred = any(cell.significant for row in table.rows + table.gains for cell in row)
    has_intervals = any(cell.spread for row in table.gains for cell in row)
    has_p_values = not table.groups and table.header[-2].startswith("p vs ")
    if table.gains:
        interval = f", with its {1 - LEVEL:.0%} interval" if has_intervals else ""
        if has_intervals and any(
            "%" in cell.text and not cell.spread for row in table.gains for cell in row[1:]
        ):
            interval += " where there is a test"
        notes.append(f"A percentage is a model's improvement over {first.baseline}{interval}.")
    if starred:
        what = (
            f"a difference from {first.baseline}"
            if table.gains
            else "a best figure that differs from every other"
        )
        notes.append(f"A star marks {what} at p < {LEVEL}.")
    if has_p_values:
        notes.append(f"The column of p-values is for {metric_title(first.headline)}.")
    if starred or has_p_values:
        family = f"the models that are set against {first.baseline}" if table.gains else "all pairs of models"
        notes[-1] += f" Holm's correction covers {family}, for each metric and data set."
    if starred or has_p_values or has_intervals:
        methods: dict[str, list[str]] = {}
        for standings in studies:
            methods.setdefault(method(standings), []).append(standings.dataset)
        notes += [
            text.replace("Tests", f"Tests{_where(studies, names)}", 1) for text, names in methods.items()
        ]
        if any(len(each.splits) > 1 for each in studies):
            notes.append("A user's results are paired fold by fold, and each user counts once.")
    return notes


def _mark_notes(studies: list[Standings], table: Table) -> list[str]:
    labels = studies[0].labels
    marks = "".join(row[0].text.removeprefix(label) for label, row in zip(labels, table.rows, strict=True))
    notes = [f"{mark} {note}" for mark, note in _MARK_NOTES.items() if mark in marks]
    if CUT_SHORT in marks:
        short = {label: marked_on(studies, label, lambda run: run.cut_short) for label in labels}
        partly = [label + where for label, on in short.items() if on and (where := _where(studies, on))]
        text = f"{CUT_SHORT} A run reached its epoch limit while still improving on validation data"
        notes.append(f"{text} ({'; '.join(partly)} only)." if partly else f"{text}.")
    return notes


def _failures(standings: Standings) -> list[str]:
    failed = standings.results[standings.results["status"] == "failed"]
    has_folds = standings.results["fold"].any()
    notes = []
    for (label, fold, error), seeds in failed.groupby(["model", "fold", "error"], sort=False)["seed"]:
        where = f" in fold {fold}" if has_folds else ""
        notes.append(f"{label} failed{where} with seed {', '.join(map(str, seeds))}: {error}")
    return notes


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
