"""Train several models on one split; write tables, significance tests and a report."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.cli.options import add_run_options, run_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--models", required=True, help="such as GUESR,GUESR:no-gcl,SASRec,BPR")
    parser.add_argument("--seeds", help="how many training seeds (default: 1), or a list such as 7,8,9")
    parser.add_argument("--folds", help="on how many splits of protocol future to test, from 1 to 7")
    parser.add_argument(
        "--output", default="comparison", metavar="DIR", help="where results go (default: %(default)s)"
    )
    add_run_options(parser)
    parser.epilog = (
        f"{parser.epilog} It applies to every model that has it. For one model, write --BPR.epochs=50 or "
        "--GUESR.config_files=best.yaml. Runs that DIR holds for the same data and settings are reused."
    )


def run(options: Namespace) -> None:
    arguments = run_arguments(options, "models", "seeds", "folds", "output")
    from recbole_guesr.comparison.compare import compare

    compare(**arguments)
    folder = Path(options.output)
    print((folder / "results.md").read_text(encoding="utf-8"), end="")
    print(f"Wrote results.csv, .md and .tex, significance.csv and report.html in {folder}", file=sys.stderr)
