"""Refuse wrong settings before any long work."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from recbole.config import Config
from recbole.evaluator import metric_types
from recbole.evaluator.register import metric_information, metrics_dict
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import EvaluatorType

from recbole_guesr.conversion.source import TABLE_KEYS
from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.host.contract import contract_of
from recbole_guesr.settings.base import read_settings
from recbole_guesr.settings.general import GeneralSettings

# RecBole reads these, but its property files do not list them.
_UNLISTED_KEYS = {"model", "dataset", "encoding", "reg_weight", "tail_ratio", "ft_ratio", "eta", "beta"}


def check_given(given: dict[str, Any], model_class: Any) -> None:
    """Check what RecBole's Config would stumble over. `auto` is left to a model that declares the key."""
    declared = contract_of(model_class).settings.keys
    general = {key: value for key, value in given.items() if not (key in declared and value == "auto")}
    for name in read_settings(GeneralSettings, general).metrics:
        if name.lower() not in metric_types:
            raise UserError(f"There is no metric '{name}'.{suggestion(name, metric_types)}")


def check_config(config: Config, given: dict[str, Any]) -> None:
    """Check the keys, and the settings that depend on the model."""
    declared, known = contract_of(config.model_class).settings, known_keys(config)
    for key, value in given.items():
        if key in TABLE_KEYS and key not in known:
            raise UserError(f"{key} applies to a table, and {config['dataset']} is the name of a data set.")
        if key not in known:
            raise UserError(f"Unknown setting '{key}' for {config['model']}.{suggestion(key, known)}")
        if key not in declared.keys:
            _check_like_default(key, value, config.internal_config_dict.get(key))
    for group in declared.groups:
        read_settings(group, config)
    size, heads = config["hidden_size"], config["n_heads"]
    size = 64 if size == "auto" else size  # or twice that
    if heads and isinstance(size, int) and size % heads:
        raise UserError(f"hidden_size={size} must be a multiple of n_heads={heads}.")
    _check_metrics(config)


def known_keys(config: Config) -> set[str]:
    """Keys with a default, RecBole's general keys, declared keys, and those that a model's code may read."""
    known = {*config.internal_config_dict, *_UNLISTED_KEYS, *GeneralSettings.model_fields}
    known |= contract_of(config.model_class).settings.keys
    bases = [base for base in config.model_class.__mro__ if issubclass(base, AbstractRecommender)]
    return known | set(_words_in(config.model_class, {_package(base.__module__) for base in bases}, {}))


def _words_in(part: Any, packages: set[str], visited: dict[int, Any]) -> Iterator[str]:
    """The one-word strings in a piece of code, and in the helpers and constants that it names."""
    if isinstance(part, str) and part.isidentifier():
        yield part
    elif id(part) not in visited:
        visited[id(part)] = part
        for inner in _inside(part, packages):
            yield from _words_in(inner, packages, visited)


def _inside(part: Any, packages: set[str]) -> Iterable[Any]:
    if isinstance(part, tuple | frozenset):
        return part
    if isinstance(part, property):
        return [part.fget]
    if isinstance(part, type):
        members = vars(part).items() if _may_read_keys(part.__module__, packages) else ()
        return [*part.__bases__, *(each for name, each in members if callable(each) or name[:2] != "__")]
    if not isinstance(part, FunctionType | staticmethod | classmethod):
        return ()
    function = inspect.unwrap(part)  # type: ignore[arg-type]
    if not (isinstance(function, FunctionType) and _may_read_keys(function.__module__, packages)):
        return ()
    codes = _nested(function.__code__)
    names = [name for code in codes for name in code.co_names]
    named = [function.__globals__.get(name) for name in names]
    modules = [each for each in named if inspect.ismodule(each) and _may_read_keys(each.__name__, packages)]
    named += [vars(module).get(name) for module in modules for name in names]
    return [*named, *(code.co_consts for code in codes)]


def _may_read_keys(module: str, packages: set[str]) -> bool:
    """True of the model's `packages` and of a user's loose files. Our own classes declare every key."""
    package = _package(module)
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    is_library = package in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file
    return package != "recbole_guesr" and (package in packages or not is_library)


def _package(module: str) -> str:
    return str(module).partition(".")[0]


def _nested(code: CodeType) -> list[CodeType]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [code, *(nested for each in inner for nested in _nested(each))]


def _check_like_default(key: str, value: Any, default: Any) -> None:
    """Stock models declare no ranges, so a value must be of its default's kind."""
    if isinstance(default, bool):
        expected, fits = "true or false", isinstance(value, bool)
    elif not isinstance(default, int | float) or value is None:
        return
    elif isinstance(value, bool) or not isinstance(value, int | float):
        expected, fits = "a number", False
    elif "dropout" in key:
        expected, fits = "from 0 to 1", 0 <= value <= 1
    elif key.endswith(("_size", "_heads")):
        expected, fits = "a whole number above 0", isinstance(value, int) and value > 0
    else:
        expected, fits = "0 or more", value >= 0 or default < 0
    if not fits:
        raise UserError(f"{key}={value!r}: it should be {expected}.")


def _check_metrics(config: Config) -> None:
    names = [name.lower() for name in config["metrics"]]
    with_k = {name for name in names if {"rec.topk", "rec.items"} & set(metric_information[name])}
    with_k |= {name for name in names if getattr(metrics_dict[name], "per_topk", False)}
    reported = [name for name in names if name not in with_k]
    reported += [f"{name}@{k}" for name in names if name in with_k for k in config["topk"]]
    if config["valid_metric"].lower() not in reported:
        raise UserError(
            f"valid_metric={config['valid_metric']} is not measured. Choose from {', '.join(reported)}."
        )
    if config["eval_type"] == EvaluatorType.RANKING and "labeled" in config["eval_args"]["mode"].values():
        raise UserError("Ranking metrics need mode full, uniN or popN in eval_args, not labeled.")
