"""The plots of `gacf_experiments.py` and `gacf_search.py`."""

import pandas as pd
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
    axes.plot(x, y, **{"label": name, "markersize": 3.5, "linewidth": 1.2} | STYLES[name] | changes)
    axes.grid(alpha=0.25)


def save(figure, path):
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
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
            best = (
                pd.DataFrame(rows.history.tolist()).T.ffill().mean(axis=1)
            )  # an ended search keeps its best
            draw(axes, name, range(len(best)), best, marker=None)
        axes.set(title=title, xlabel="Generation", ylabel="Best fitness")
    return figure


def against_cost(runs):
    """A dashed line is a method alone, and a solid one is the same after the local step."""
    means = runs.groupby(["name", "k"])[["pairs", "work", "mae"]].mean()
    styles = {"K-means": "KMeansCF", "Random search": "Random search", "GA": "GACF"}
    costs = {"pairs": "User pairs compared", "work": "Co-ratings visited"}
    figure, (row,) = canvas(1, 2)
    for axes, (cost, label) in zip(row, costs.items(), strict=True):
        for start, style in styles.items():
            alone, moved = means.loc[start], means.loc[f"{start} + local step"]
            draw(axes, style, alone[cost], alone.mae, label=start, linestyle="--")
            draw(axes, style, moved[cost], moved.mae, label=start)
        draw(axes, "UserKNN", means.loc["UserKNN", cost], means.loc["UserKNN"].mae)
        axes.set(xlabel=label, ylabel="MAE")
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure


def plot_all(runs, points, folder):
    save(against_neighbours(points), folder / "gacf-neighbours.png")
    save(against_length(runs), folder / "gacf-list-length.png")
    save(convergence(runs), folder / "gacf-convergence.png")
