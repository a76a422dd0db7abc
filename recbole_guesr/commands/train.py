"""Train and test one model; save a .pth and a .json."""

from argparse import ArgumentParser, Namespace

from recbole_guesr.commands.options import add_run_options, run_arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", "-m", help="GUESR (default), GACF, or any other plugin or RecBole model")
    parser.add_argument("--variant", help="a named set of settings; they stack, as in paper+no-gcl")
    parser.add_argument(
        "--refit", action="store_true", help="after the test, train again on all rows and save that"
    )
    add_run_options(parser)


def run(options: Namespace) -> None:
    arguments = run_arguments(options, "model", "variant", "refit")
    from recbole_guesr.experiments.records import summarise
    from recbole_guesr.experiments.training import train

    record = train(**arguments)
    print(summarise(record))
    if options.refit:
        print(
            "The .pth was then trained again on all {rows:,} rows; the metrics are from before.".format(
                **record["refit"]
            )
        )
