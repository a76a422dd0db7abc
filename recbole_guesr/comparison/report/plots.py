"""The figures of a comparison's report. A model has the same colour and marker in all of them."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from recbole_guesr.comparison.report.table import metric_title
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.pages.figures import COLOURS, curve_figure, new_figure

# Their lengths and that of `COLOURS` are coprime, so that a long list of models repeats no combination.
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", ":")
_SIZE = (6.6, 3.3)  # inches; its text stays readable at the width of a paper's page


def draw(standings: Standings) -> dict[str, Figure]:
    """The figures by name. There are no learning curves if no model has epochs."""
    figures = {
        "learning-curves": _learning_curves(standings),
        "accuracy-by-time": _accuracy_against_time(standings),
        "accuracy-by-popularity": _accuracy_by_popularity(standings),
    }
    return {name: _with_legend(figure) for name, figure in figures.items() if figure.axes[0].lines}


def group_names(standings: Standings) -> list[str]:
    spans = standings.by_popularity.index
    return [f"{low:,}" if low == high else f"{low:,} to {high:,}" for low, high, _ in spans]


def target_measure(standings: Standings) -> str:
    settings = standings.record["settings"]
    if settings["eval_type"].endswith("VALUE"):
        return "Mean absolute error"
    return f"Share of targets in the top {min(settings['topk'])}"


def _learning_curves(standings: Standings) -> Figure:
    """Validation scores by epoch: the first seed in full and the others faint."""
    figure, axes = curve_figure(metric_title(standings.headline), _SIZE)
    for label in standings.ranked():
        curves = [run.record for run in standings.runs[label] if run.learns_by_epochs]
        for number, record in enumerate(each for each in curves if each["valid_curve"]):
            epochs, scores = ([point[key] for point in record["valid_curve"]] for key in ("epoch", "score"))
            look: dict[str, Any] = (
                {"alpha": 0.25, "linewidth": 1, "markersize": 3} if number else {"label": _as_text(label)}
            )
            best = [epochs.index(record["best_epoch"])] if record["best_epoch"] in epochs else []
            axes.plot(epochs, scores, markevery=best, **_style(standings, label), **look)
    return figure


def _accuracy_against_time(standings: Standings) -> Figure:
    figure, axes = new_figure(
        "Training seconds (log scale)", f"Test {metric_title(standings.headline)}", _SIZE
    )
    for label in standings.ranked():
        mean, spread = standings.means.loc[label], standings.spreads.loc[label, standings.headline]
        seconds, style = max(mean["train_seconds"], 1e-3), _style(standings, label)
        style["linestyle"] = ""
        axes.plot(seconds, mean[standings.headline], markersize=8, label=_as_text(label), **style)
        axes.errorbar(seconds, mean[standings.headline], np.nan_to_num(spread), color=style["color"])
    low, high = axes.dataLim.intervalx
    axes.set(xscale="log", xlim=(low / 2, high * 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def _accuracy_by_popularity(standings: Standings) -> Figure:
    figure, axes = new_figure("Training rows of the target item", target_measure(standings), _SIZE)
    groups = [name.replace(" to ", " to\n") for name in group_names(standings)]
    for label in standings.ranked():
        axes.plot(
            groups,
            standings.by_popularity[label].to_numpy(),
            label=_as_text(label),
            **_style(standings, label),
        )
    return figure


def _with_legend(figure: Figure) -> Figure:
    entries = len("\n".join(figure.axes[0].get_legend_handles_labels()[1]).splitlines())
    figure.set_figheight(max(figure.get_figheight(), 0.23 * entries + 0.3))
    figure.legend(loc="outside right upper", edgecolor="#c9d0d8", handlelength=2.6)
    return figure


def _as_text(label: str) -> str:
    """matplotlib would read `$` as mathematics, and hide a label that starts with `_`."""
    return " " + fill(label, 28).replace("$", r"\$").replace("\n", "\n ")


def _style(standings: Standings, label: str) -> dict[str, Any]:
    place = standings.labels.index(label)
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "linestyle": _DASHES[place // len(COLOURS) % len(_DASHES)],
    }
