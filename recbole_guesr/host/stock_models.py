"""Give a stock model its repair however it is built: by name, directly or as a user's subclass."""

from functools import cache
from operator import attrgetter
from typing import Any

from recbole.data import transform
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_guesr.host.patching import replace, substitute
from recbole_guesr.host.repairs import REPAIRS, MaskItemSequence

_path = attrgetter("__module__", "__name__")


def install() -> None:
    substitute(AbstractRecommender, "__new__", _new_model)
    replace(transform, "MaskItemSequence", MaskItemSequence)


def _new_model(model_class: type, config: Any = None, *_args: Any, **_kwargs: Any) -> Any:
    """A script that builds its own class directly gets the one that its Config runs, such as a packed one."""
    runs = getattr(config["model"], "model_class", None) if getattr(config, "own_class", False) else None
    if runs and _path(runs) == _path(model_class) and issubclass(runs, model_class):
        model_class = runs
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
