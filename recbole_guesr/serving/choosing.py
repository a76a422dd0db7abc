"""Which file is meant by a folder, or by several paths."""

import math
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from recbole_guesr.errors import UserError
from recbole_guesr.migration import state_of_run
from recbole_guesr.serving.model_file import NotServed, read_checkpoint
from recbole_guesr.settings.imports import import_class

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


class _Candidate(NamedTuple):
    """`fault` is why the file could not be read. The file's own time then stands for `saved_at`."""

    saved_at: float
    modified: float
    path: Path
    model: str = ""
    finished: bool = False
    fault: UserError | None = None


def choose_file(given: Paths, model: type | str | None = None) -> Path:
    """One file stands for itself. Of a folder's files, or of several, the newest finished one is taken.

    `model` confines the choice to the files of a class, given as itself, by its name or by its import path.
    """
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | dict)
    names: list[Any] = list(given) if several else [given]  # type: ignore[arg-type]
    if not names or not all(isinstance(name, str | PathLike) for name in names):
        raise UserError(f"path={given!r:.80}: it should be a file, a folder, or several of them.")
    paths = list(map(Path, names))
    if len(paths) == 1 and not paths[0].is_dir():
        return paths[0]
    files = [file for path in paths for file in (path.glob("[!.]*.pth") if path.is_dir() else [path])]
    candidates = sorted(map(_candidate, files), key=lambda each: each[:3], reverse=True)
    models, wanted = {each.model for each in candidates if each.finished}, _class_name(model)
    notes = []
    for each in candidates:
        if isinstance(each.fault, NotServed):
            notes.append(f"Passed over {each.path}: it cannot recommend.")
        elif each.fault:
            raise each.fault
        elif wanted not in (None, each.model):
            continue
        elif each.finished:
            notes += _choices(models - {each.model}) if wanted is None else []
            print(
                f"Using {each.path}, the newest finished {wanted or 'model'}.",
                *notes,
                sep="\n",
                file=sys.stderr,
            )
            return each.path
        else:
            notes.append(
                f"Passed over {each.path}: its run has not finished. Name it alone to use it anyway."
            )
    missing = f"There is no finished {wanted or 'model'} in {', '.join(map(str, paths))}."
    raise UserError("\n".join([missing, *notes, *_choices(models)]))


def _class_name(model: type | str | None) -> str | None:
    """The name that a file knows a class by. After `Mine = enhance(...)`, an import path ends in another."""
    if isinstance(model, str) and "." in model:
        model = import_class(model)
    return model.__name__ if isinstance(model, type) else model


def _choices(models: set[str]) -> list[str]:
    return [f"There are also files of {', '.join(sorted(models))}. --model=NAME chooses."] if models else []


def _candidate(path: Path) -> _Candidate:
    """Copying changes a file's own time, so the time in it comes first."""
    modified = path.stat().st_mtime if path.exists() else math.inf
    try:
        checkpoint, section = read_checkpoint(path, verify=False)
    except UserError as error:
        return _Candidate(modified, modified, path, fault=error)
    run = section or state_of_run(path)
    return _Candidate(run["saved_at"], modified, path, checkpoint["config"]["model"], run["finished"])
