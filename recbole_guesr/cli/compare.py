"""Train several models on one or more data sets; write a paper's table, its tests and a report."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.cli.options import add_run_options, run_arguments

_OPTIONS = ("models", "seeds", "folds", "baseline", "columns", "latex_label", "output", "runs_dir")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--models",
        required=True,
        help="the models, as in GUESR,GUESR:no-gcl,SASRec; or with labels, as in small=BPR,large=BPR",
    )
    parser.add_argument("--seeds", help="how many training seeds (default: 1), or a list such as 7,8,9")
    parser.add_argument("--folds", help="on how many splits of protocol future to test, from 1 to 7")
    parser.add_argument(
        "--baseline", metavar="MODEL", help="show each other model's improvement over this one"
    )
    parser.add_argument("--columns", help="the table's figures, such as recall@10,ndcg@10,rare_recall@10")
    parser.add_argument("--latex_label", metavar="LABEL", help="the LaTeX table's label, such as tab:main")
    parser.add_argument(
        "--output", default="comparison", metavar="DIR", help="where results go (default: %(default)s)"
    )
    parser.add_argument("--runs_dir", metavar="DIR", help="where runs are kept for reuse (default: --output)")
    add_run_options(parser)
    parser.epilog = (
        f"{parser.epilog} It applies to every model that has it. --dataset=a,b puts several data sets "
        "side by side. For one model or one data set, put its name or label first: --BPR.epochs=50, "
        "--GUESR.config_files=best.yaml or --a.epochs=20."
    )


def run(options: Namespace) -> None:
    arguments = run_arguments(options, *_OPTIONS)
    from recbole_guesr.comparison.compare import compare

    compare(**arguments)
    folder = Path(options.output)
    print((folder / "results.md").read_text(encoding="utf-8"), end="")
    print(
        f"Wrote results.csv, .md and .tex, significance.csv, report.html and figures/ in {folder}",
        file=sys.stderr,
    )
