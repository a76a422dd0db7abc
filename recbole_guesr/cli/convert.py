"""Turn a table of interactions into a data set that `train` reads."""

import shlex
import sys
from argparse import ArgumentParser, Namespace

from recbole_guesr.conversion.options import add_table_flags, table_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the table, as delimited text, JSON or Parquet")
    parser.add_argument("--dataset", "-d", required=True, metavar="NAME", help="the new data set's name")
    parser.add_argument("--data_path", metavar="DIR", help="where data sets are kept (default: dataset)")
    parser.add_argument("--overwrite", action="store_true", help="replace a data set of this name")
    parser.add_argument(
        "--preset", metavar="NAME", help="a preset, such as yelp, whose filters apply at each training"
    )
    add_table_flags(parser)


def run(options: Namespace) -> None:
    from recbole_guesr.conversion.convert import convert
    from recbole_guesr.conversion.reading import summarise

    names = ("data_path", "overwrite", "preset")
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    summary = summarise(convert(options.file, options.dataset, **given, **table_flags(options)))
    encoding = sys.stdout.encoding or "utf-8"
    print(summary.encode(encoding, "backslashreplace").decode(encoding))
    flags = [f"--dataset={options.dataset}", *[f"--data_path={options.data_path}"] * bool(options.data_path)]
    print(f"Next: recbole-guesr train {shlex.join(flags)} --refit")
