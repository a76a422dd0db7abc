"""Give recommendations from a model file, as CSV, Parquet or JSON Lines."""

import csv
import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole_guesr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="MODEL", help="a .pth; of a folder or several, the newest finished model"
    )
    ids: dict[str, Any] = {"type": split_ids, "action": "extend", "metavar": "IDS"}
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--users", **ids, help="for these known users")
    query.add_argument("--all", action="store_true", help="for every known user")
    query.add_argument("--history", **ids, help="for someone new who had these items, oldest first")
    query.add_argument("--similar_to", **ids, help="the items most like each of these")
    parser.add_argument("--k", type=int, help="the length of each list (default: 10)")
    parser.add_argument(
        "--at", type=_moment, metavar="TIME", help="when the lists are asked for (default: the data's end)"
    )
    parser.add_argument(
        "--exclude_seen", type=str.lower, choices=("true", "false"), help="default: as trained"
    )
    for name, effect in {"allow": "recommend only these items", "exclude": "never these items"}.items():
        parser.add_argument(f"--{name}", **ids, help=effect)
        parser.add_argument(
            f"--{name}_file", type=Path, action="append", metavar="FILE", help="one id a line"
        )
    parser.add_argument("--output", type=Path, metavar="FILE", help="a .csv, .parquet or .jsonl to write")
    parser.add_argument(
        "--model",
        dest="model_class",
        metavar="MODEL",
        help="your own class, as mymodel.MyModel; or the name of the model to take from a folder",
    )
    parser.add_argument(
        "--dataset", help="for a file that holds no rows: its data set's name, folder or table"
    )
    parser.add_argument("--data_path", metavar="FOLDER", help="the folder that holds that data set")
    parser.add_argument("--index", choices=("exact", "approximate"), help="approximate may miss items")
    parser.add_argument("--probes", type=int, help="cells that the approximate index searches")
    parser.epilog = """IDS are separated by commas. Quote an id that holds one: --users='"Lee, A",bo'."""


def run(options: Namespace) -> None:
    from recbole_guesr.serving.list_files import WRITERS, write_csv, write_lists
    from recbole_guesr.serving.loading import load

    if options.output and options.output.suffix.lower() not in WRITERS:
        raise UserError(f"--output={options.output}: its name should end in {', '.join(WRITERS)}.")
    if options.similar_to is not None and (unused := _given(options, "exclude_seen", "at")):
        raise UserError(f"--{next(iter(unused))} does not apply to --similar_to.")
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
        tables = _ask(
            load(options.paths, **_given(options, "index", "probes", "model_class", "dataset", "data_path")),
            options,
        )
    if options.output:
        write_lists(tables, options.output)
        return
    try:
        write_csv(tables, sys.stdout.buffer)
    except OSError as error:
        # Python would try the rest again on exit, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # the reader has had enough, as `head` does
            raise UserError(f"The output is incomplete: {error.strerror}.") from error


def _ask(model: Any, options: Namespace) -> Iterable[Any]:
    from recbole_guesr.serving.list_files import read_ids

    rules = _given(options, "k", "at", "allow", "exclude")
    for name in ("allow", "exclude"):
        for path in getattr(options, f"{name}_file") or ():
            rules[name] = rules.get(name, []) + read_ids(path, set(model.item_ids))
    if options.similar_to is not None:
        return [model.similar_items(options.similar_to, **rules)]
    if options.exclude_seen:
        rules["exclude_seen"] = options.exclude_seen == "true"
    if options.all:
        return model.recommend_all(**rules)
    return [model.recommend(options.users, history=options.history, **rules)]


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _moment(text: str) -> str | float:
    """A number in the data's own unit, or else a date."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def split_ids(text: str) -> list[str]:
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]
