"""Make RecBole find the plugin's models, trainers, datasets and dataloaders."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import recbole.data.utils
import recbole.utils.utils
from recbole.config import Config

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.host.patching import wrap

Original = Callable[..., Any]
STOCK_PROPERTIES = Path(recbole.__file__).parent / "properties"

_models: dict[str, str | type] = {}


def install_models(models: dict[str, str]) -> None:
    """`models` maps a name to "module:Class"."""
    _models.update(models)
    wrap(recbole.utils.utils, "get_model", _get_model)
    wrap(recbole.utils.utils, "get_trainer", _get_trainer)
    wrap(Config, "_get_model_and_dataset", _remember_class)


def install_data(create_dataset: Original, choose_loader: Original, create_samplers: Original) -> None:
    """Each function is called with RecBole's own as its first argument."""
    wrap(recbole.data.utils, "create_dataset", create_dataset)
    wrap(recbole.data.utils, "get_dataloader", choose_loader)
    wrap(recbole.data.utils, "create_samplers", create_samplers)
    # RecBole's caches are pickles that it reuses after the data has changed.
    wrap(recbole.data.utils, "load_split_dataloaders", lambda _original, _config: None)
    wrap(recbole.data.utils, "save_split_dataloaders", lambda *_args, **_kwargs: None)


def model_names() -> set[str]:
    """The plugin's models and RecBole's."""
    return {*_models, *(path.stem for path in (STOCK_PROPERTIES / "model").glob("*.yaml"))}


def _get_model(original: Original, model_name: str) -> type:
    if model_name in _models:
        entry = _models[model_name]
        return resolve_name(entry) if isinstance(entry, str) else entry
    try:
        return original(model_name)
    except (ValueError, AttributeError, ImportError) as error:
        if model_name in model_names():
            raise UserError(f"RecBole cannot load {model_name}: {error}.") from error
        raise UserError(f"Unknown model '{model_name}'.{suggestion(model_name, model_names())}") from error


def _get_trainer(original: Original, model_type: Any, model_name: str) -> type:
    own = getattr(_get_model(original, model_name), "trainer_class", None) if model_name in _models else None
    return own or original(model_type, model_name)


def _remember_class(original: Original, config: Config, model: Any, dataset: Any) -> tuple[str, type, str]:
    """Config takes a class, but RecBole then looks its name up again."""
    name, model_class, dataset = original(config, model, dataset)
    if isinstance(model or config.external_config_dict["model"], type):
        _models.setdefault(name, model_class)
    return name, model_class, dataset
