"""What the plugin reads from a model's class. Any RecBole model has this contract, and may declare:

- `settings_class`, its keys (see `settings.base`), which join those of its bases;
- `trainer_class` and `train_loader_class`, in place of those that RecBole would choose;
- `predicts_ratings = True`, if `predict` can give a rating;
- `only_counts = True`, if it is one of the rules that serving counts afresh from a file's rows.
"""

from pathlib import Path
from typing import Any, NamedTuple

import recbole.data.dataset
from recbole.config import Config
from recbole.utils import ModelType

from recbole_guesr.settings.layers import STOCK_PROTOCOL, ModelSettings

STOCK_MODELS = Path(recbole.__file__).parent / "properties" / "model"


class Contract(NamedTuple):
    settings: ModelSettings
    trainer_class: type | None
    train_loader_class: type | None


def contract_of(model_class: Any) -> Contract:
    declared = [
        vars(base)["settings_class"] for base in model_class.__mro__ if "settings_class" in vars(base)
    ]
    # A group that another extends speaks through that one, which may have changed its keys.
    groups = [group for group in declared if not any(group in other.__mro__[1:] for other in declared)]
    settings = ModelSettings(
        model_class.__name__,
        tuple(reversed(groups)),
        follows_protocols(model_class),
        getattr(model_class, "predicts_ratings", False),
    )
    return Contract(settings, *(getattr(model_class, name, None) for name in Contract._fields[1:]))


def model_defaults(model_class: Any) -> dict[str, Any]:
    """The defaults that the class and its bases declare."""
    return contract_of(model_class).settings.defaults


def stock_name(model_class: type) -> str:
    """The name under which RecBole keeps a class's defaults, trainer and dataset: its stock ancestor's."""
    stock = (base.__name__ for base in model_class.__mro__ if base.__module__.startswith("recbole.model."))
    return next((name for name in stock if (STOCK_MODELS / f"{name}.yaml").is_file()), model_class.__name__)


def follows_protocols(model_class: Any) -> bool:
    """Whether a model is general or sequential, and reads the ordinary kind of data set."""
    ordinary = (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.SEQUENTIAL)
    name = stock_name(model_class)
    return (
        model_class.type in ordinary and name != "DIN" and not hasattr(recbole.data.dataset, f"{name}Dataset")
    )


def is_stock(config: Config) -> bool:
    """Whether RecBole's own split, candidates and metrics apply."""
    return config["protocol"] in (None, STOCK_PROTOCOL)


def ranks_all(config: Config) -> bool:
    """Whether every item is a candidate, and not only a sample."""
    return set(config["eval_args"]["mode"].values()) == {"full"}
