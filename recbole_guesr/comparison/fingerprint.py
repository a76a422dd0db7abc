"""A hash of the code behind a model, so that a result is not reused once that code has changed.

An installed package counts by its files. A user's own code counts as it is loaded: a notebook's has no
file, and a file may have been edited since it was imported.
"""

import dis
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from recbole_guesr.files import digest
from recbole_guesr.training.record import versions

_ALWAYS = ("recbole_guesr", "recbole")
_ATOMS = (type(None), bool, int, float, complex, str, bytes)


def fingerprint(model_class: type) -> str:
    """Covers the class, its bases, and every function, class, module and value that their code names."""
    hashed = hashlib.sha256(_environment().encode())
    waiting: list[Any] = [model_class]
    seen: dict[int, tuple[int, Any]] = {}  # each object's number; holding it keeps its id from being reused
    while waiting:
        value = waiting.pop()
        if type(value) in _ATOMS:
            hashed.update(f"{value!r},".encode())
        elif id(value) in seen:
            waiting.append(f"as object {seen[id(value)][0]}")
        else:
            # Whether two equal constants are one object is up to the compiler.
            if not isinstance(value, tuple | frozenset | CodeType):
                seen[id(value)] = len(seen), value
            parts = _parts(value)
            waiting += [*parts, len(parts)]
    return hashed.hexdigest()


@cache
def _environment() -> str:
    return repr([versions(), *map(_package_digest, _ALWAYS)])


@cache
def _package_digest(name: str) -> str:
    file = Path(str(import_module(name).__file__))
    return digest(sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file])


def _installed(module: str | None) -> str | None:
    """What stands for all the code of an installed module. None for a user's own."""
    package = str(module).partition(".")[0]
    if package == "__main__":  # a notebook's cells, whichever installed program runs them
        return None
    folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
    if package in _ALWAYS or {"site-packages", "dist-packages"} & set(folders):
        return _package_digest(package)
    return package if package in sys.stdlib_module_names else None


def _parts(value: Any) -> list[Any]:
    """What a value's behaviour depends on."""
    if isinstance(value, ModuleType):
        return [value.__name__, _installed(value.__name__) or _members(value)]
    if isinstance(value, type):
        # `enhance` makes a class in a module of ours, from a user's base.
        is_named = getattr(sys.modules.get(value.__module__), value.__name__, None) is value
        package = _installed(value.__module__) if is_named else None
        return [value.__name__, package or (value.__bases__, _members(value))]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, property):
        return [value.fget, value.fset]
    try:
        if hasattr(value, "__wrapped__"):  # a static or class method, or a cached or compiled function
            return [value.__wrapped__]
        if isinstance(value, torch.Tensor):
            return [value.detach().cpu().to_dense().double().numpy()]
        reduced = value.__reduce_ex__(4)
    except Exception:  # an object that cannot be pickled, such as an open file, may raise anything
        return [re.sub(r" at 0x\w+", "", repr(value))]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _members(owner: Any) -> dict[str, Any]:
    """Without the bookkeeping of Python and pydantic, which differs from one process to the next."""
    return {
        name: member
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _function_parts(function: FunctionType) -> list[Any]:
    names = function.__globals__
    if package := _installed(names.get("__name__")):
        return [function.__qualname__, package, vars(function).get("__wrapped__")]
    parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            parts.append(cell.cell_contents)
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                parts.append(names.get(step.argval))
            elif step.opname == "IMPORT_NAME":
                level, members = steps[place - 2].argval, steps[place - 1].argval
                with suppress(ImportError):
                    parts.append(__import__(step.argval, names, None, members, level))
    return parts


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
