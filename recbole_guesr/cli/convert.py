"""Turn a table of interactions into a data set that `train` reads."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields

from recbole_guesr.conversion.options import TableOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, ::, JSON Lines or Parquet; compressed too")
    parser.add_argument("--dataset", "-d", required=True, metavar="NAME", help="the new data set's name")
    parser.add_argument("--items", metavar="FILE", help="a table of item ids and their categories")
    parser.add_argument("--data_path", metavar="DIR", help="where data sets are kept (default: dataset)")
    parser.add_argument("--overwrite", action="store_true", help="replace a data set of this name")
    group = parser.add_argument_group(
        "where the table is not recognised", "Give a column by name, or by number from 1."
    )
    for option in fields(TableOptions):
        kind: dict = {"action": "store_true"} if option.default is False else {"metavar": "TEXT"}
        group.add_argument(f"--{option.name}", help=option.metadata["help"], **kind)


def run(options: Namespace) -> None:
    from recbole_guesr.conversion.convert import convert, summarise

    names = ["items", "data_path", "overwrite", *(option.name for option in fields(TableOptions))]
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    summary = summarise(convert(options.file, options.dataset, **given))
    print(summary.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    flags = [f"--dataset={options.dataset}", *[f"--data_path={options.data_path}"] * bool(options.data_path)]
    print(f"Next: recbole-guesr train {shlex.join(flags)} --refit")
