"""The options, free settings and warnings that several commands share."""

import csv
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_guesr.errors import UserError


def add_run_options(parser: ArgumentParser) -> None:
    """Add the data set, protocol and files, and let the command take any setting as a flag."""
    parser.add_argument(
        "--dataset", "-d", help="a table such as orders.csv, or a data set's name (default: ml-100k)"
    )
    parser.add_argument(
        "--protocol",
        help="how to test: future, loo, time, random, ratings, recbole or custom (default: future where your "
        "own table allows it, ratings for a KNN model on rated data, and otherwise loo)",
    )
    parser.add_argument(
        "--config_files",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="YAML files of settings, each over those before it",
    )
    parser.epilog = (
        "Any other RecBole or plugin setting is a flag too, --key=value, such as --epochs=20, "
        "--data_path=DIR or --checkpoint_dir=DIR. A table also takes --items, and the other flags for "
        "reading a table that `convert` has."
    )
    parser.set_defaults(takes_settings=True)


def run_arguments(options: Namespace, *names: str) -> dict[str, Any]:
    """The keyword arguments of the Python call: the free settings, the run options, and `names`."""
    named = {name: getattr(options, name) for name in (*names, "dataset", "protocol")}
    # RecBole's scripts take several files as one argument, with spaces between them.
    files = [
        name for each in options.config_files for name in ([each] if Path(each).exists() else each.split())
    ]
    given = {name: value for name, value in named.items() if value is not None}
    return parse_settings(options.settings) | given | {"config_files": files}


def parse_settings(arguments: Sequence[str]) -> dict[str, str]:
    """`--key=value` and `--key value` pairs. A key with no value is true."""
    settings: dict[str, str] = {}
    waiting = list(arguments)
    while waiting:
        argument = waiting.pop(0)
        if not argument.startswith("--"):
            raise UserError(f"Unexpected argument '{argument}'. Settings are written --key=value.")
        key, equals, value = argument[2:].partition("=")
        if not equals:
            value = waiting.pop(0) if waiting and not waiting[0].startswith("--") else "true"
        if settings.setdefault(key, value) != value:
            raise UserError(f"--{key} is given twice, as {settings[key]} and as {value}.")
    return settings


def add_load_options(parser: ArgumentParser) -> None:
    """Add the flags for the arguments of `load`."""
    parser.add_argument(
        "--model",
        dest="model_class",
        metavar="MODEL",
        help="your own class, as mymodel.MyModel; or the name of the model to take from a folder",
    )
    parser.add_argument(
        "--dataset", help="the data set's name, folder or table, for a model file that holds no rows"
    )
    parser.add_argument("--data_path", metavar="FOLDER", help="the folder that holds that data set")
    parser.add_argument(
        "--index",
        choices=("exact", "approximate"),
        help="how to search: exact (default), or approximate, which is faster but may miss items",
    )
    parser.add_argument(
        "--probes", type=int, help="how many cells the approximate index searches (default: 128)"
    )


def load_options(options: Namespace) -> dict[str, Any]:
    """The keyword arguments of `load` that were given."""
    names = ("model_class", "dataset", "data_path", "index", "probes")
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def split_ids(text: str) -> list[str]:
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]


@contextmanager
def printed_warnings() -> Iterator[None]:
    """Each as one plain line on stderr."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        yield
