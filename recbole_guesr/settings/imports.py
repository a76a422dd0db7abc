"""Classes by their import paths, such as mymodel.MySASRec."""

import sys
from pathlib import Path
from pkgutil import resolve_name

from recbole_guesr.errors import UserError


def import_class(path: str) -> type:
    """The class at `path`. Its module may lie in the working directory, as a command's user expects."""
    module, _, name = path.rpartition(".")
    if not module or not all(part.isidentifier() for part in path.split(".")):
        raise UserError(f"'{path}' is not an import path, such as mymodel.MyModel for mymodel.py.")
    here = str(Path.cwd())
    sys.path.insert(0, here)
    try:
        found = resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UserError(f"Cannot import {path}: {error}.") from error
    finally:
        sys.path.remove(here)
    if not isinstance(found, type):
        raise UserError(f"{path} is not a class.")
    return found
