"""The plots of `gacf_experiments.py`."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

STYLES = {
    "UserKNN": {"color": "#444444", "marker": "o"},
    "KMeansCF": {"color": "#0072B2", "marker": "s"},
    "PCAGAKM": {"color": "#009E73", "marker": "^"},
    "GACF": {"color": "#D55E00", "marker": "D"},
    "Random search": {"color": "#CC79A7", "marker": "x"},
}
VARIANTS = {"paper": "As printed", "default": "Default"}
LENGTHS = range(1, 21)


def canvas(rows, columns):
    figure = Figure(figsize=(3.3 * columns, 2.6 * rows + 0.4), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def draw(axes, name, x, y, **changes):
    axes.plot(x, y, label=name, **{"markersize": 3.5, "linewidth": 1.2} | STYLES[name] | changes)
    axes.grid(alpha=0.25)


def save(figure, path):
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(path, dpi=85)


def against_neighbours(points):
    metrics = {
        "usermae": "MAE (Eq. 5)",
        "ratingprecision@5": "precision at 5",
        "ratingrecall@5": "recall at 5",
    }
    figure, grid = canvas(2, 3)
    for row, (variant, title) in zip(grid, VARIANTS.items(), strict=True):
        for axes, (metric, label) in zip(row, metrics.items(), strict=True):
            for name, rows in points[points.variant == variant].groupby("name", sort=False):
                means = rows.groupby("neighbours")[metric].mean()
                draw(axes, name, means.index, means)
            axes.set(title=f"{title}: {label}", xlabel="Neighbours")
    return figure


def against_length(runs):
    """The curves nearly coincide, so the third column shows their distance from UserKNN's."""
    figure, grid = canvas(2, 3)
    for row, (variant, title) in zip(grid, VARIANTS.items(), strict=True):
        models = runs[(runs.variant == variant) & (runs.name != "Random search")].groupby("name", sort=False)
        precision, recall = (
            models[[f"rating{metric}@{length}" for length in LENGTHS]].mean()
            for metric in ("precision", "recall")
        )
        panels = {
            "precision": precision,
            "recall": recall,
            "precision less UserKNN's": precision - precision.loc["UserKNN"],
        }
        for axes, (label, table) in zip(row, panels.items(), strict=True):
            for name, values in table.iterrows():
                draw(axes, name, LENGTHS, values)
            axes.set(xlabel="List length", xticks=[1, 5, 10, 15, 20])
            axes.set_title(f"{title}: {label}", fontsize=10)
    return figure


def convergence(runs):
    figure, (row,) = canvas(1, 2)
    for axes, (variant, title) in zip(row, VARIANTS.items(), strict=True):
        searches = runs[(runs.variant == variant) & runs.name.isin(["GACF", "Random search"])]
        for name, rows in searches.groupby("name", sort=False):
            best = np.mean(rows.history.tolist(), axis=0)
            draw(axes, name, range(len(best)), best, marker=None)
        axes.set(title=title, xlabel="Generation", ylabel="Best fitness")
    return figure


def against_cost(runs):
    means = runs.groupby(["name", "budget"], sort=False)[["pairs", "work", "seconds", "mae"]].mean()
    costs = {
        "pairs": "User pairs compared",
        "work": "Co-ratings visited",
        "seconds": "CPU seconds to partition",
    }
    figure, (row,) = canvas(1, 3)
    for axes, (cost, label) in zip(row, costs.items(), strict=True):
        for name, rows in means.sort_values(cost).groupby("name"):
            draw(axes, name, rows[cost], rows.mae, markersize=5, linewidth=0 if cost == "seconds" else 1.2)
        axes.set(xlabel=label, ylabel="MAE")
    for axes in row[:2]:
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def plot_all(runs, points, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shipped = runs[runs.budget == "default"]
    save(against_neighbours(points), folder / "gacf-neighbours.png")
    save(against_length(shipped), folder / "gacf-list-length.png")
    save(convergence(shipped), folder / "gacf-convergence.png")
    save(against_cost(runs[runs.variant == "default"]), folder / "gacf-cost.png")
