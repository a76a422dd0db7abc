"""The plugin's defaults for one model and data set, in order of precedence."""

from pathlib import Path
from typing import Any

import recbole.data.dataset
from recbole.config import Config
from recbole.utils import ModelType

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.settings import defaults

STOCK_PROTOCOL = "recbole"
DEFAULT_PROTOCOL = "loo"


def is_stock(config: Config) -> bool:
    """Whether RecBole's own split, candidates and metrics apply."""
    return config["protocol"] in (None, STOCK_PROTOCOL)


def follows_protocols(model_class: Any) -> bool:
    """Whether a model is general or sequential, and reads the ordinary kind of data set."""
    ordinary = (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.SEQUENTIAL)
    name = model_class.__name__
    return (
        model_class.type in ordinary and name != "DIN" and not hasattr(recbole.data.dataset, f"{name}Dataset")
    )


def is_converted(data_path: str, dataset: str) -> bool:
    """Whether `convert` wrote this data set. It is then the user's own, whatever its name."""
    return (Path(data_path) / dataset / f"{dataset}.source.json").is_file()


def plugin_defaults(model_class: Any, preset: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Model, data set, protocol and variant defaults, each over the one before."""
    protocol = _choose_protocol(model_class, given)
    settings = defaults.read(".", "common") | model_defaults(model_class)
    if preset is not None:
        settings |= defaults.read("dataset", preset)
    if protocol != STOCK_PROTOCOL:
        settings |= defaults.read("protocol", DEFAULT_PROTOCOL)
    settings |= defaults.read("protocol", protocol)
    if given.get("variant") is not None:
        for variant in str(given["variant"]).split("+"):
            settings |= _variant(model_class, variant)
    return settings | {"protocol": protocol}


def model_defaults(model_class: Any) -> dict[str, Any]:
    """Our defaults for the class, over those for its bases."""
    return {
        key: value for name in _lineage(model_class) for key, value in defaults.read("model", name).items()
    }


def _lineage(model_class: Any) -> list[str]:
    return [ancestor.__name__ for ancestor in reversed(model_class.__mro__)]


def _choose_protocol(model_class: Any, given: dict[str, Any]) -> str:
    named = given.get("protocol")
    known = defaults.names("protocol")
    if named is not None and named not in known:
        raise UserError(f"Unknown protocol '{named}'. The protocols are {', '.join(known)}.")
    if not follows_protocols(model_class):
        if named not in (None, STOCK_PROTOCOL):
            raise UserError(f"{model_class.__name__} runs under --protocol={STOCK_PROTOCOL} only.")
        return STOCK_PROTOCOL
    own_split = [key for key in ("eval_args", "benchmark_filename") if given.get(key) is not None]
    if own_split and named not in (None, "custom"):
        raise UserError(f"protocol={named} and {own_split[0]} both decide the split. Give one of them.")
    if named == "custom" and not own_split:
        raise UserError("protocol=custom needs your own eval_args.")
    if named == STOCK_PROTOCOL and given.get("exclude_seen") is not None:
        raise UserError(f"exclude_seen does not apply to protocol={named}, which keeps RecBole's own rule.")
    if named == "ratings" and not getattr(model_class, "predicts_ratings", False):
        raise UserError(f"{model_class.__name__} predicts no ratings. Use a ranking protocol, such as loo.")
    return "custom" if own_split else named or DEFAULT_PROTOCOL


def _variant(model_class: Any, variant: str) -> dict[str, Any]:
    folders = [f"variant/{name}" for name in _lineage(model_class)]
    known = sorted({name for folder in folders for name in defaults.names(folder)})
    if variant not in known:
        choices = f"Its variants are {', '.join(known)}." if known else "It has none."
        raise UserError(
            f"{model_class.__name__} has no variant '{variant}'. {choices}{suggestion(variant, known)}"
        )
    return {key: value for folder in folders for key, value in defaults.read(folder, variant).items()}
