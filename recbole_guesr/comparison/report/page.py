"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from recbole_guesr.comparison.plan import Entrant
from recbole_guesr.comparison.report import plots
from recbole_guesr.comparison.report.notes import Words, method
from recbole_guesr.comparison.report.table import Table, duration, metric_title, p_text
from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.data.future import LIVE, NEW
from recbole_guesr.pages.templates import fill
from recbole_guesr.training.configuration import as_written


def render(
    studies: list[Standings],
    table: Table,
    words: Words,
    figures: list[dict[str, Figure]],
    entrants: dict[str, list[Entrant]],
) -> str:
    """The table, and then a part for each data set."""
    parts = [
        {
            "standings": standings,
            "figures": drawn,
            "kinds": [kind for kind in (LIVE, NEW) if f"{kind}_{standings.headline}" in standings.means],
            "groups": plots.group_names(standings),
            "measure": plots.target_measure(standings),
            "method": method(standings),
            "given": _given_settings(entrants[standings.dataset]),
        }
        for standings, drawn in zip(studies, figures, strict=True)
    ]
    return fill(
        Path(__file__).with_name("page.html"),
        {"duration": duration, "metric_title": metric_title, "p_text": p_text},
        parts=parts,
        table=table,
        words=words,
        level=LEVEL,
    )


def _given_settings(entrants: list[Entrant]) -> dict[str, dict[str, Any]]:
    """What the user gave all models, and then what each one had besides."""
    own = {
        label: {key: value for key, value in as_written(given).items() if value is not None}
        for label, given in entrants
    }
    for label, settings in own.items():  # a row that has no label of its own already says these
        if label == ":".join(str(settings[key]) for key in ("model", "variant") if key in settings):
            own[label] = {key: settings[key] for key in settings if key not in ("model", "variant")}
    first = own[entrants[0].label]
    shared = {
        key: value
        for key, value in first.items()
        if all((key, value) in each.items() for each in own.values())
    }
    rest = {label: {key: each[key] for key in each if key not in shared} for label, each in own.items()}
    return {label: settings for label, settings in ({"All models": shared} | rest).items() if settings}
