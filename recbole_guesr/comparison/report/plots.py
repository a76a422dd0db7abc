"""The figures of a comparison's report. A model has the same colour and marker in all of them."""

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


def learning_curves(standings: Standings) -> Figure | None:
    """Validation scores by epoch: the first seed in full and the others faint. None without epochs."""
    figure, axes = curve_figure(metric_title(standings.headline))
    for label in standings.ranked():
        curves = [run.record for run in standings.runs[label] if run.learns_by_epochs]
        for number, record in enumerate(each for each in curves if each["valid_curve"]):
            epochs, scores = ([point[key] for point in record["valid_curve"]] for key in ("epoch", "score"))
            look: dict[str, Any] = (
                {"alpha": 0.25, "linewidth": 1, "markersize": 3} if number else {"label": label}
            )
            best = [epochs.index(record["best_epoch"])] if record["best_epoch"] in epochs else []
            axes.plot(epochs, scores, markevery=best, **_style(standings, label), **look)
    return _with_legend(figure) if axes.lines else None


def accuracy_against_time(standings: Standings) -> Figure:
    figure, axes = new_figure("Training seconds (log scale)", f"Test {metric_title(standings.headline)}")
    for label in standings.ranked():
        mean, spread = standings.means.loc[label], standings.spreads.loc[label, standings.headline]
        seconds, style = max(mean["train_seconds"], 1e-3), _style(standings, label)
        style["linestyle"] = ""
        axes.plot(seconds, mean[standings.headline], markersize=8, label=label, **style)
        axes.errorbar(seconds, mean[standings.headline], np.nan_to_num(spread), color=style["color"])
    low, high = axes.dataLim.intervalx
    axes.set(xscale="log", xlim=(low / 2, high * 2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _with_legend(figure)


def accuracy_by_popularity(standings: Standings, groups: list[str], measure: str) -> Figure:
    figure, axes = new_figure("Training rows of the target item", measure)
    for label in standings.ranked():
        axes.plot(groups, standings.by_popularity[label].to_numpy(), label=label, **_style(standings, label))
    return _with_legend(figure)


def _with_legend(figure: Figure) -> Figure:
    entries = len(figure.axes[0].get_legend_handles_labels()[1])
    figure.set_figheight(max(figure.get_figheight(), 0.23 * entries + 0.3))
    figure.legend(loc="outside right upper", edgecolor="#c9d0d8", handlelength=2.6)
    return figure


def _style(standings: Standings, label: str) -> dict[str, Any]:
    place = standings.labels.index(label)
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "linestyle": _DASHES[place // len(COLOURS) % len(_DASHES)],
    }
