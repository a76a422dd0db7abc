"""Print recommendations from a model file, as CSV."""

import csv
import io
import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recbole_guesr.cells import spreadsheet_safe


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model_file", metavar="MODEL.pth", help="saved by `train`, for GUESR or a KNN model")
    ids: dict[str, Any] = {"type": _split_ids, "action": "extend", "metavar": "IDS"}
    query = parser.add_mutually_exclusive_group(required=True)
    query.add_argument("--users", **ids, help="for these known users")
    query.add_argument("--all", action="store_true", help="for every known user")
    query.add_argument("--history", **ids, help="for someone new who had these items, oldest first")
    query.add_argument("--similar_to", **ids, help="the items most like each of these")
    parser.add_argument("--k", type=int, help="the length of each list (default: 10)")
    parser.add_argument("--exclude_seen", type=str.lower, choices=("true", "false"), help="default: true")
    for name, effect in {"allow": "recommend only these items", "exclude": "never these items"}.items():
        parser.add_argument(f"--{name}", **ids, help=effect)
        parser.add_argument(
            f"--{name}_file", dest=name, type=_read_ids, action="extend", metavar="FILE", help="one id a line"
        )
    parser.add_argument("--index", choices=("exact", "approximate"), help="approximate may miss items")
    parser.add_argument("--probes", type=int, help="cells that the approximate index searches")
    parser.epilog = """IDS are separated by commas. Quote an id that holds one: --users='"Lee, A",bo'."""


def run(options: Namespace) -> None:
    from recbole_guesr.serving.recommender import COLUMNS, load

    model = load(options.model_file, **_given(options, "index", "probes"))
    with warnings.catch_warnings(record=True) as skipped:
        warnings.simplefilter("always", UserWarning)
        tables = _ask(model, options)
    for warning in skipped:
        print(f"warning: {warning.message}", file=sys.stderr)
    try:
        _write([COLUMNS])
        for table in tables:
            queries, items = (map(spreadsheet_safe, table[name].tolist()) for name in ("query", "item_id"))
            scores = (f"{score:.7g}" for score in table["score"].tolist())
            _write(zip(queries, table["rank"].tolist(), items, scores, strict=True))
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would report the pipe again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _ask(model: Any, options: Namespace) -> Iterable[Any]:
    rules = _given(options, "k", "allow", "exclude")
    if options.similar_to is not None:
        return [model.similar_items(options.similar_to, **rules)]
    rules["exclude_seen"] = options.exclude_seen != "false"
    if options.all:
        return model.recommend_all(**rules)
    return [model.recommend(options.users, history=options.history, **rules)]


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _write(rows: Iterable[Iterable[Any]]) -> None:
    """In UTF-8, whatever the terminal's encoding: any id must fit."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    sys.stdout.buffer.write(text.getvalue().encode())
    sys.stdout.buffer.flush()


def _split_ids(text: str) -> list[str]:
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [cell.strip() for row in rows for cell in row if cell.strip()]


def _read_ids(path: str) -> list[str]:
    try:
        return [
            line.strip() for line in Path(path).read_text(encoding="utf-8-sig").splitlines() if line.strip()
        ]
    except (OSError, UnicodeError) as error:
        raise ArgumentTypeError(
            f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}"
        ) from error
