"""What the record of a model's run says: its scores and its learning curve."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from recbole_guesr.errors import UserError
from recbole_guesr.pages.figures import COLOURS, curve_figure

_IDENTITY = ("model", "variant", "dataset", "seed")
_ACRONYMS = ("auc", "gauc", "mae", "map", "mrr", "ndcg", "rmse")


class Results(NamedTuple):
    """`scores` holds the test figures of the model, under "", and of each baseline, under its name."""

    protocol: str
    headline: str
    scores: dict[str, dict[str, float]]
    curve: Figure | None


def read_results(path: Path, settings: dict[str, Any]) -> Results:
    """From the .json at `path`. UserError unless that is the record of a run with these `settings`."""
    try:
        record = json.loads(path.read_bytes())
        if any(record[key] != settings.get(key) for key in _IDENTITY):
            raise UserError(f"{path.name} is the record of another run.")
        return _results(record)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read the run's record, {path.name}: {error.strerror}.") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path.name} is damaged, or is not the record of a run.") from error


def _results(record: dict[str, Any]) -> Results:
    metric, tested = record["settings"]["valid_metric"].lower(), record["test_result"] or {}
    results = {"": tested} | record.get("baselines", {}) if metric in tested else {}
    scores = {name: {_title(key): float(each[key]) for key in tested} for name, each in results.items()}
    return Results(record["protocol"], _title(metric), scores, _curve(record, metric))


def _curve(record: dict[str, Any], metric: str) -> Figure | None:
    points = {int(each["epoch"]): float(each["score"]) for each in record["valid_curve"]}
    settings = record["settings"]
    if not points or settings["MODEL_TYPE"].endswith("TRADITIONAL"):
        return None
    figure, axes = curve_figure(_title(metric), (6, 3.1))
    axes.plot(list(points), list(points.values()), ".-", color=COLOURS[0], label="The model's own scores")
    if (best := record["best_epoch"]) in points:
        axes.plot(best, points[best], "o", color=COLOURS[0], markersize=9, label="The epoch that was kept")
    if settings.get("evidence") is True:
        ranked = record["best_valid_result"][metric]
        axes.plot(best, ranked, "D", color=COLOURS[1], markersize=8, label="With evidence")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, columnspacing=1, handletextpad=0.4)
    return figure


def _title(metric: str) -> str:
    return metric.upper() if metric.partition("@")[0] in _ACRONYMS else metric.capitalize()
