"""A comparison as one HTML page, with no scripts and nothing to fetch."""

from pathlib import Path
from typing import Any

from recbole_guesr.comparison.plan import Entrant
from recbole_guesr.comparison.report import plots
from recbole_guesr.comparison.report.table import Table, duration, metric_title, p_text
from recbole_guesr.comparison.significance import LEVEL
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.data.future import LIVE, NEW
from recbole_guesr.pages.templates import fill
from recbole_guesr.training.configuration import as_written


def render(standings: Standings, table: Table, entrants: list[Entrant]) -> str:
    groups, measure = _group_names(standings), _target_measure(standings)
    return fill(
        Path(__file__).with_name("page.html"),
        {"duration": duration, "metric_title": metric_title, "p_text": p_text},
        standings=standings,
        record=standings.record,
        table=table,
        level=LEVEL,
        kinds=[kind for kind in (LIVE, NEW) if f"{kind}_{standings.headline}" in standings.means],
        groups=groups,
        measure=measure,
        curves=plots.learning_curves(standings),
        against_time=plots.accuracy_against_time(standings),
        by_popularity=plots.accuracy_by_popularity(standings, groups, measure),
        given=_given_settings(entrants),
    )


def _group_names(standings: Standings) -> list[str]:
    spans = standings.by_popularity.index
    return [f"{low:,}" if low == high else f"{low:,} to {high:,}" for low, high, _ in spans]


def _target_measure(standings: Standings) -> str:
    settings = standings.record["settings"]
    if settings["eval_type"].endswith("VALUE"):
        return "Mean absolute error"
    return f"Share of targets in the top {min(settings['topk'])}"


def _given_settings(entrants: list[Entrant]) -> dict[str, dict[str, Any]]:
    """What the user gave all models, and then what each one had besides."""
    own = {
        label: {key: value for key, value in as_written(given).items() if key not in ("model", "variant")}
        for label, given in entrants
    }
    first = own[entrants[0].label]
    shared = {
        key: value
        for key, value in first.items()
        if all((key, value) in each.items() for each in own.values())
    }
    rest = {label: {key: each[key] for key in each if key not in shared} for label, each in own.items()}
    return {label: settings for label, settings in ({"All models": shared} | rest).items() if settings}
