"""Make RecBole find the plugin's models, trainers, datasets and dataloaders."""

from collections.abc import Callable, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any

import recbole.data.utils
import recbole.utils.utils
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.host.contract import STOCK_MODELS, contract_of, stock_name
from recbole_guesr.host.patching import wrap
from recbole_guesr.settings.imports import import_class

Original = Callable[..., Any]
Adapter = Callable[[type, Any], type]
stock_model, _stock_trainer = recbole.utils.utils.get_model, recbole.utils.utils.get_trainer
_shipped: dict[str, str] = {}
_adapters: dict[str, Adapter] = {}
# The latest class that was passed under each name. A checkpoint holds that name, and no code.
_passed: dict[str, type] = {}


class ModelName(str):
    """A run's `config["model"]`. RecBole looks a model up by it again and again, so it carries the class."""

    model_class: type | None


def install_models(models: dict[str, str], adapt_model: Adapter, adapt_trainer: Adapter) -> None:
    """`models` maps a name to "module:Class".

    The adapters give the class that runs for a model's class and its variants, or its trainer's class.
    """
    _shipped.update(models)
    _adapters.update(model=adapt_model, trainer=adapt_trainer)
    wrap(recbole.utils.utils, "get_model", _get_model)
    wrap(recbole.utils.utils, "get_trainer", _get_trainer)


def install_data(create_dataset: Original, choose_loader: Original, create_samplers: Original) -> None:
    """Each function is called with RecBole's own as its first argument."""
    wrap(recbole.data.utils, "create_dataset", create_dataset)
    wrap(recbole.data.utils, "get_dataloader", choose_loader)
    wrap(recbole.data.utils, "create_samplers", create_samplers)
    # RecBole's caches are pickles that it reuses after the data has changed.
    wrap(recbole.data.utils, "load_split_dataloaders", lambda _original, _config: None)


@cache
def model_names() -> set[str]:
    """The plugin's models and RecBole's, of which only Random has no file of defaults."""
    return {*_shipped, "Random", *(path.stem for path in STOCK_MODELS.glob("*.yaml"))}


def find_model(model: str | type) -> type:
    """The class for a name of ours or RecBole's, an import path, or the class itself."""
    if isinstance(model, str) and "." not in model:
        return _named(model)
    found = import_class(model) if isinstance(model, str) else model
    if not issubclass(found, AbstractRecommender):
        raise UserError(
            f"{found.__name__} is not a RecBole model. Derive it from one, or from PackedRecommender."
        )
    return found


def is_own(model_class: type) -> bool:
    """Whether this is a user's class, which its name alone does not find."""
    shipped = model_class.__module__.startswith(("recbole.model.", "recbole_guesr."))
    name = model_class.__name__
    return not (shipped and name in model_names() and _named(name) is model_class)


def name_for(model_class: type, variants: Sequence[str]) -> ModelName:
    """The name of a run of this class."""
    if is_own(model_class):
        _passed[model_class.__name__] = model_class
    return _carrying(model_class.__name__, _adapted(model_class, tuple(variants)))


def stored_name(name: str, own: bool, variants: Sequence[str]) -> ModelName:
    """The name in a checkpoint. A user's class is known only if this process has passed it."""
    found = _passed.get(name) if own or name not in model_names() else _named(name)
    return _carrying(name, found and _adapted(found, tuple(variants)))


def trainer_for(model_class: Any) -> type:
    """The trainer that the model declares, or else RecBole's for it."""
    return contract_of(model_class).trainer_class or _stock_trainer(model_class.type, stock_name(model_class))


@cache
def _adapted(model_class: type, variants: tuple[str, ...]) -> type:
    return _adapters["model"](model_class, variants)


def _carrying(name: str, model_class: type | None) -> ModelName:
    carrier = ModelName(name)
    carrier.model_class = model_class
    return carrier


def _named(name: str) -> type:
    if name in _shipped:
        return resolve_name(_shipped[name])
    try:
        return stock_model(name)
    except (ValueError, AttributeError, ImportError) as error:
        if name in model_names():
            raise UserError(f"RecBole cannot load {name}: {error}.") from error
        advice = suggestion(name, model_names()) or " Name your own class by its path, as in mymodel.MyModel."
        raise UserError(f"Unknown model '{name}'.{advice}") from error


def _get_model(_original: Original, model_name: str) -> type:
    if not isinstance(model_name, ModelName):
        passed = None if model_name in model_names() else _passed.get(model_name)
        return _adapted(passed or find_model(model_name), ())
    if model_name.model_class is None:
        raise UserError(
            f"This file is of your own class {model_name}, and holds no code. "
            f"Pass the class to Config(model={model_name}, ...) before you open the file."
        )
    return model_name.model_class


def _get_trainer(_original: Original, _model_type: Any, model_name: str) -> type:
    model_class = recbole.utils.utils.get_model(model_name)
    return _adapters["trainer"](model_class, trainer_for(model_class))
