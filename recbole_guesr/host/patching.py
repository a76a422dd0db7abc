"""The one way in which the plugin changes RecBole. docs/how-it-works/recbole.md lists every change."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

# What stands in place of each patched name, by "module.name" or "module.Class.name".
PATCHES: dict[str, Any] = {}


def substitute(owner: type | ModuleType, name: str, new: Any) -> None:
    """Put `new` in place of `owner.name` and nowhere else, as for a library that one module imports."""
    prefix = f"{owner.__module__}." if isinstance(owner, type) else ""
    key, original = f"{prefix}{owner.__name__}.{name}", getattr(owner, name)
    if any(original is earlier for earlier in PATCHES.values()):
        raise RuntimeError(f"{key} is patched already. Extend that patch instead.")
    PATCHES[key] = new
    setattr(owner, name, new)


def replace(owner: type | ModuleType, name: str, new: Any) -> None:
    """Put `new` in place of `owner.name`.

    RecBole and users' scripts import by name, so every module that already holds the original
    gets the new one too.
    """
    original = getattr(owner, name)
    substitute(owner, name, new)
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType) and vars(module).get(name) is original:
            setattr(module, name, new)


def wrap(owner: type | ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    replace(owner, name, patched)


@contextmanager
def during(owner: type | ModuleType, name: str, new: Any) -> Iterator[None]:
    """Make `owner.name` be `new` inside a `with` block only."""
    before = dict(vars(owner))
    setattr(owner, name, new)
    try:
        yield
    finally:
        if name in before:
            setattr(owner, name, before[name])
        else:
            delattr(owner, name)


class Overlay:
    """A library as one of RecBole's modules sees it: the real one, but for the names given."""

    def __init__(self, library: ModuleType, **names: Any) -> None:
        vars(self).update(names)
        self._library = library

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)
