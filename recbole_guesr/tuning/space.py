"""The points of a search space, and the checks that come before a search."""

import math
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from hyperopt import hp
from recbole.config import Config

from recbole_guesr.comparison.plan import COMMON_KEYS, Settings, variant_settings, warn_of_undone_variant
from recbole_guesr.errors import UserError
from recbole_guesr.settings.defaults import PROPERTIES
from recbole_guesr.settings.search_space import Dimension, Space, read_space
from recbole_guesr.training.configuration import configure, gather

MAX_TRIALS = 10_000
_PROBES = 20


def choose_space(params_file: str | Path | None, fixed: Settings) -> Space:
    """The user's space; or else the model's own for this protocol, less what its variant decides."""
    if params_file is not None:
        space = read_space(params_file)
        tuned = dict.fromkeys(space.keys() - {"model", "variant"}, "tuned value")
        warn_of_undone_variant({"model": "GUESR"} | fixed | tuned)
        return space
    config = configure(fixed)
    decided = variant_settings({"model": config.model_class, "variant": config["variant"]})
    for name in (f"{config['model']}-{config['protocol']}", config["model"]):
        if (path := PROPERTIES / "hyper" / f"{name}.hyper").is_file():
            space = {key: dimension for key, dimension in read_space(path).items() if key not in decided}
            if space:
                return space
    raise UserError("Give --params_file, with lines such as: learning_rate choice [0.01,0.001]")


def grid(space: Space) -> list[Settings]:
    """Every combination of the space's values, the last line's changing fastest."""
    axes = [_steps(key, dimension) for key, dimension in space.items()]
    if (size := math.prod(map(len, axes))) > MAX_TRIALS:
        raise UserError(f"The grid has {size:,} points, over the limit of {MAX_TRIALS:,}. Use --algo=bayes.")
    return [as_settings(space, dict(zip(space, values, strict=True))) for values in product(*axes)]


def for_hyperopt(space: Space) -> dict[str, Any]:
    """The file's kinds are named after hyperopt's."""
    return {
        key: hp.choice(key, values) if kind == "choice" else getattr(hp, kind)(key, *map(float, values))
        for key, (kind, values) in space.items()
    }


def as_settings(space: Space, point: Settings) -> Settings:
    """A point in the file's order, with the types that settings take; hyperopt gives floats and tuples."""
    return gather((), {key: _setting(dimension, point[key]) for key, dimension in space.items()})


def check_space(space: Space, fixed: Settings) -> Config:
    """Refuse a key or value that no trial could use, and return the Config of some point.

    A bad combination of good values only fails its own trial.
    """
    for key in space:
        if key in ("model", "valid_metric_bigger", *COMMON_KEYS):
            raise UserError(f"{key} cannot be tuned: all trials must score one model on the same rows.")
    examples, random = {key: _examples(dimension) for key, dimension in space.items()}, Random(0)
    for key, values in examples.items():
        for value in values:
            others = [{name: random.choice(examples[name]) for name in space} for _ in range(_PROBES)]
            config = _first_valid([fixed | as_settings(space, point | {key: value}) for point in others])
    if config["eval_step"] == 0:
        raise UserError("eval_step=0 turns validation off, and a search chooses on validation data.")
    return config


def _first_valid(candidates: list[Settings]) -> Config:
    errors = []
    for given in candidates:
        try:
            return configure(given)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _steps(key: str, dimension: Dimension) -> list[Any]:
    if dimension.kind == "choice":
        return dimension.values
    if dimension.kind != "quniform":
        raise UserError(f"{key} is {dimension.kind}, which has no grid. Use --algo=random or --algo=bayes.")
    low, high, step = dimension.values
    if (high - low) / step > MAX_TRIALS:
        raise UserError(f"{key} has over {MAX_TRIALS:,} steps, too many for a grid. Use --algo=bayes.")
    return [step * multiple for multiple in range(round(low / step), round(high / step) + 1)]


def _examples(dimension: Dimension) -> list[Any]:
    """All choices, or values at both ends of a range."""
    if dimension.kind == "choice":
        return dimension.values
    if dimension.kind == "quniform":
        *bounds, step = dimension.values
        return [step * round(bound / step) for bound in bounds]
    low, high = dimension.values
    inside = [low + share * (high - low) for share in (0.001, 0.999)]
    return inside if dimension.kind == "uniform" else list(map(math.exp, inside))


def _setting(dimension: Dimension, value: Any) -> Any:
    if dimension.kind == "quniform":
        return round(value) if isinstance(dimension.values[2], int) else float(f"{value:.12g}")
    return _without_tuples(value) if dimension.kind == "choice" else float(value)


def _without_tuples(value: Any) -> Any:
    return [_without_tuples(each) for each in value] if isinstance(value, tuple | list) else value
