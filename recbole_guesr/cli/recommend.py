"""Give recommendations from a model file, as a table, CSV, Parquet or JSON Lines."""

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole_guesr.cli.options import add_load_options, load_options, printed_warnings, split_ids
from recbole_guesr.errors import UserError

_FILTERS = {
    "allow": "recommend only these items",
    "exclude": "never recommend these items",
    "categories": "recommend only the items that have one of these categories",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="MODEL",
        help="a .pth; of a folder or several files, the newest finished model is taken",
    )
    ids: dict[str, Any] = {"type": split_ids, "action": "extend", "metavar": "IDS"}
    query = parser.add_mutually_exclusive_group()
    query.add_argument(
        "--users", **ids, help="make lists for these users; an unknown one gets what is popular now"
    )
    query.add_argument("--all", action="store_true", help="make a list for every known user")
    query.add_argument("--similar_to", **ids, help="list the items most like each of these")
    parser.add_argument(
        "--history",
        **ids,
        help="the items just had, oldest first, by someone new or by the one user of --users",
    )
    parser.add_argument("--k", type=int, help="the length of each list (default: 10)")
    parser.add_argument(
        "--at", type=_moment, metavar="TIME", help="when the lists are asked for (default: the data's end)"
    )
    parser.add_argument(
        "--exclude_seen",
        type=str.lower,
        choices=("true", "false"),
        help="whether to hide the items that a user has had (default: as in training)",
    )
    for name, effect in _FILTERS.items():
        parser.add_argument(f"--{name}", **ids, help=effect)
        if name != "categories":
            parser.add_argument(
                f"--{name}_file",
                type=Path,
                action="append",
                metavar="FILE",
                help=f"as --{name}, from a file with one id a line",
            )
        header = "query,category" if name == "categories" else "query,item_id"
        parser.add_argument(
            f"--{name}_per_query",
            type=Path,
            action="append",
            metavar="FILE",
            help=f"as --{name}, for each query by itself, from a table with the columns {header}",
        )
    parser.add_argument("--details", action="store_true", help="add each item's title and categories")
    parser.add_argument("--explain", action="store_true", help="add each item's strongest reason")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help="write a .csv, .parquet or .jsonl file, and print nothing"
    )
    add_load_options(parser)
    parser.epilog = """IDS are separated by commas. Quote an id that holds one: --users='"Lee, A",bo'."""


def run(options: Namespace) -> None:
    _check(options)
    # numba would start colorama, which sends a terminal a control sequence on exit.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    from recbole_guesr.serving.list_files import WRITERS, write_csv, write_lists
    from recbole_guesr.serving.loading import load
    from recbole_guesr.serving.terminal import print_tables

    if options.output and options.output.suffix.lower() not in WRITERS:
        raise UserError(f"--output={options.output}: its name should end in {', '.join(WRITERS)}.")
    for_a_person = not options.output and sys.stdout.isatty()
    with printed_warnings():
        model = load(options.paths, **load_options(options))
        tables = _ask(model, options, details=options.details or for_a_person)
    if options.output:
        write_lists(tables, options.output)
        return
    try:
        if for_a_person:
            shown = (table if options.details else table.drop(columns="categories") for table in tables)
            print_tables(shown, sys.stdout, shutil.get_terminal_size().columns)
        else:
            write_csv(tables, sys.stdout.buffer)
    except OSError as error:
        # Python would try the rest again on exit, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # the reader has had enough, as `head` does
            raise UserError(f"The output is incomplete: {error.strerror}.") from error


def _check(options: Namespace) -> None:
    if not options.all and not _given(options, "users", "history", "similar_to"):
        raise UserError("Say whom the lists are for, with --users, --history, --all or --similar_to.")
    if options.similar_to is not None:
        unused = list(_given(options, "exclude_seen", "at", "history"))
        if options.explain:
            unused.append("explain")
        if unused:
            raise UserError(f"--{unused[0]} does not apply to --similar_to.")
    if options.history is not None and (options.all or len(options.users or ()) > 1):
        raise UserError("--history is one session. Give it alone, or with one user in --users.")


def _ask(model: Any, options: Namespace, details: bool) -> Iterable[Any]:
    rules = _given(options, "k", "at") | {name: _filter(model, options, name) for name in _FILTERS}
    if options.similar_to is not None:
        return [model.similar_items(options.similar_to, details=details, **rules)]
    rules |= {"details": details, "explain": options.explain}
    if options.exclude_seen:
        rules["exclude_seen"] = options.exclude_seen == "true"
    if options.all:
        return model.recommend_all(**rules)
    return [model.recommend(options.users, history=options.history, **rules)]


def _filter(model: Any, options: Namespace, name: str) -> Any:
    """One filter's flags as one argument."""
    common, lists, tables = (getattr(options, name + end, None) for end in ("", "_file", "_per_query"))
    if not lists and not tables:
        return common
    from recbole_guesr.serving.filter_files import read_ids, read_pairs  # imports duckdb
    from recbole_guesr.serving.ids import shown
    from recbole_guesr.serving.rules import Both

    items = set(map(shown, model.item_ids))
    for path in lists or ():
        common = (common or []) + read_ids(path, items)
    if not tables:
        return common
    labels = items if options.similar_to else {*map(shown, model.user_ids), *(options.users or ())}
    return Both(common, read_pairs(tables, "category" if name == "categories" else "item", labels, items))


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _moment(text: str) -> str | float:
    """A number in the data's own unit, or else a date."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
