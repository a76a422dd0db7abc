"""GUESR and GA-partitioned collaborative filtering as a RecBole plugin.

Importing this package patches nothing and loads neither torch nor RecBole: each name below is
imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recbole_guesr.errors import UserError

if TYPE_CHECKING:
    from recbole_guesr.experiments.training import train
    from recbole_guesr.registration import register

__all__ = ["UserError", "register", "train"]

_HOMES = {
    "register": "recbole_guesr.registration",
    "train": "recbole_guesr.experiments.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
