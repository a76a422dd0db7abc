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
    from recbole_guesr.models.encoder import PackedRecommender
    from recbole_guesr.models.enhance import enhance
    from recbole_guesr.models.guesr import GUESR
    from recbole_guesr.models.registry import register
    from recbole_guesr.serving.loading import load
    from recbole_guesr.settings.base import Settings
    from recbole_guesr.training.train import train
    from recbole_guesr.tuning.search import tune

__version__ = "0.2.0"
__all__ = [
    "GUESR",
    "PackedRecommender",
    "Settings",
    "UserError",
    "compare",
    "convert",
    "enhance",
    "load",
    "register",
    "train",
    "tune",
]

_HOMES = {
    "GUESR": "models.guesr",
    "PackedRecommender": "models.encoder",
    "Settings": "settings.base",
    "compare": "comparison.compare",
    "convert": "conversion.convert",
    "enhance": "models.enhance",
    "load": "serving.loading",
    "register": "models.registry",
    "train": "training.train",
    "tune": "tuning.search",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
