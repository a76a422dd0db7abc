"""The one way in which the plugin changes a RecBole function."""

import sys
from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any


def wrap(owner: type | ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`.

    RecBole and users' scripts import functions by name, so every module that already holds the
    original gets the new one too.
    """
    original = getattr(owner, name)

    @wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, patched)
    if isinstance(owner, ModuleType):
        for module in list(sys.modules.values()):
            if isinstance(module, ModuleType) and vars(module).get(name) is original:
                setattr(module, name, patched)
