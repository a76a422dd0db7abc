"""GUESR and GA-partitioned collaborative filtering as a RecBole plugin.

Importing this package patches nothing and loads neither torch nor RecBole: each name below is
imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_guesr.errors import UserError

if TYPE_CHECKING:
    from recbole_guesr.comparison.compare import compare
    from recbole_guesr.conversion.convert import convert
    from recbole_guesr.models.enhance import enhance
    from recbole_guesr.registration import register
    from recbole_guesr.serving.loading import load
    from recbole_guesr.training.run import train
    from recbole_guesr.tuning.search import tune

__all__ = ["UserError", "compare", "convert", "enhance", "load", "register", "train", "tune"]

_HOMES = {
    "compare": "recbole_guesr.comparison.compare",
    "convert": "recbole_guesr.conversion.convert",
    "enhance": "recbole_guesr.models.enhance",
    "load": "recbole_guesr.serving.loading",
    "register": "recbole_guesr.registration",
    "train": "recbole_guesr.training.run",
    "tune": "recbole_guesr.tuning.search",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
