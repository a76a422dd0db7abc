"""Search a model's settings on validation data; write best.yaml."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.cli.options import add_run_options, run_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", "-m", help="a model's name, or an import path such as mymodel.MyModel (default: GUESR)"
    )
    parser.add_argument("--variant", help="a named set of settings; they stack, as in paper+no-gcl")
    parser.add_argument(
        "--params_file",
        metavar="FILE",
        help="a file of lines such as 'learning_rate choice [0.01,0.001]'; GUESR and GACF have a default",
    )
    parser.add_argument(
        "--algo",
        help="how to search: exhaustive (default) runs the whole grid; random and bayes (TPE) draw points",
    )
    parser.add_argument("--max_evals", type=int, help="the number of random or bayes trials (default: 50)")
    parser.add_argument(
        "--output", default="tuning", metavar="DIR", help="where results go (default: %(default)s)"
    )
    add_run_options(parser)
    parser.epilog = f"{parser.epilog} Trials that DIR holds for the same data and settings are reused."


def run(options: Namespace) -> None:
    arguments = run_arguments(options, "model", "variant", "params_file", "algo", "max_evals", "output")
    from recbole_guesr.tuning.search import summarise_search, tune

    print(summarise_search(tune(**arguments)))
    print(f"Wrote {Path(options.output) / 'best.yaml'}, for --config_files, and trials.csv")
