"""GUESR and GA-partitioned collaborative filtering as a RecBole plugin.

Importing this package patches nothing and loads neither torch nor RecBole: each name below is
imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_guesr.errors import UserError

if TYPE_CHECKING:
    from recbole_guesr.data.conversion import convert
    from recbole_guesr.experiments.comparison import compare
    from recbole_guesr.experiments.training import train
    from recbole_guesr.experiments.tuning import tune
    from recbole_guesr.models.enhancement import enhance
    from recbole_guesr.registration import register
    from recbole_guesr.serving.recommender import load

__all__ = ["UserError", "compare", "convert", "enhance", "load", "register", "train", "tune"]

_HOMES = {
    "compare": "recbole_guesr.experiments.comparison",
    "convert": "recbole_guesr.data.conversion",
    "enhance": "recbole_guesr.models.enhancement",
    "load": "recbole_guesr.serving.recommender",
    "register": "recbole_guesr.registration",
    "train": "recbole_guesr.experiments.training",
    "tune": "recbole_guesr.experiments.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
