"""Give a stock model its repair however it is built: by name, directly or as a user's subclass."""

from collections.abc import Callable
from functools import cache
from typing import Any

from recbole.config import Config
from recbole.data import transform
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.model.sequential_recommender import RepeatNet

from recbole_guesr.host.layers import STOCK_PROTOCOL
from recbole_guesr.host.lookup import STOCK_PROPERTIES
from recbole_guesr.host.patching import replace, substitute, wrap
from recbole_guesr.host.repairs import REPAIRS, MaskItemSequence

Original = Callable[..., Any]


def install() -> None:
    wrap(Config, "_load_internal_config_dict", _inherit_stock_defaults)
    wrap(Config, "_load_internal_config_dict", _give_repeatnet_no_negatives)
    substitute(AbstractRecommender, "__new__", _new_model)
    replace(transform, "MaskItemSequence", MaskItemSequence)


def _inherit_stock_defaults(
    original: Original, config: Config, model: str, model_class: Any, dataset: str
) -> None:
    """RecBole looks for defaults under a model's own name only, so a subclass of SASRec would get none."""
    names = (ancestor.__name__ for ancestor in model_class.__mro__)
    stock = (name for name in names if (STOCK_PROPERTIES / "model" / f"{name}.yaml").is_file())
    original(config, next(stock, model), model_class, dataset)


def _give_repeatnet_no_negatives(
    original: Original, config: Config, model: str, model_class: Any, dataset: str
) -> None:
    """RecBole adds a row with a random item for each target, and RepeatNet learns those as targets too."""
    original(config, model, model_class, dataset)
    if issubclass(model_class, RepeatNet) and config.internal_config_dict["protocol"] != STOCK_PROTOCOL:
        config.internal_config_dict["train_neg_sample_args"] = None


def _new_model(model_class: type, *_args: Any, **_kwargs: Any) -> Any:
    return object.__new__(_repaired(model_class))


@cache
def _repaired(model_class: type) -> type:
    """The class with its repair just ahead of its stock ancestor, so that a user's overrides still win."""
    for ancestor in model_class.__mro__:
        repair = REPAIRS.get(ancestor.__name__) if ancestor.__module__.startswith("recbole.") else None
        if repair and not issubclass(model_class, repair):
            bases = (repair, ancestor) if ancestor is model_class else (model_class, _repaired(ancestor))
            # pickle finds a class by its name, and that leads to `model_class`.
            members = {
                "__module__": model_class.__module__,
                "__reduce__": lambda model: (_new_model, (model_class,), vars(model)),
            }
            return type(model_class.__name__, bases, members)
    return model_class
