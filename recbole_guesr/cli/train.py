"""Train and test one model; save a .pth and a .json."""

import os
from argparse import ArgumentParser, Namespace

from recbole_guesr.cli.options import add_run_options, run_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", "-m", help="a model's name, or an import path such as mymodel.MyModel (default: GUESR)"
    )
    parser.add_argument("--variant", help="a named set of settings; they stack, as in paper+no-gcl")
    parser.add_argument(
        "--refit", action="store_true", help="after the test, train again on all rows and save that"
    )
    parser.add_argument(
        "--resume", metavar="DIR", help="go on with the run in this checkpoint_dir, or of this .resume file"
    )
    add_run_options(parser)


def run(options: Namespace) -> None:
    arguments = run_arguments(options, "model", "variant", "refit", "resume")
    from recbole_guesr.training.summary import summarise
    from recbole_guesr.training.train import train

    record = train(**arguments)
    if os.environ.get("RANK", "0") == "0":  # torchrun's workers all have the result
        print(summarise(record))
