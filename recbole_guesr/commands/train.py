"""Train and test one model; save a .pth and a .json."""

from argparse import ArgumentParser, Namespace

from recbole_guesr.commands.options import add_run_options, run_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", "-m", help="GUESR (default), GACF, or any other plugin or RecBole model")
    parser.add_argument("--variant", help="a named set of settings; they stack, as in paper+no-gcl")
    add_run_options(parser)


def run(options: Namespace) -> None:
    arguments = run_arguments(options, "model", "variant")
    from recbole_guesr.experiments.records import summarise
    from recbole_guesr.experiments.training import train

    print(summarise(train(**arguments)))
