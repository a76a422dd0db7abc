"""The `recbole-guesr` command: arguments in, exit status out."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module

from recbole_guesr import __version__
from recbole_guesr.errors import UserError

# Each is a module here, with a one-line docstring, `add_arguments` and `run`. A command imports its work
# when it runs, so `--help` needs no torch.
COMMANDS = ("train", "compare", "tune", "exec", "convert", "recommend", "update", "serve", "picture")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    parser = _parser()
    options, settings = parser.parse_known_args(arguments)
    options.settings = settings
    if options.settings and not options.takes_settings:
        parser.error(f"unrecognized arguments: {' '.join(options.settings)}")
    if options.command != "exec":  # a user's script may count on the collector to close its files
        _calm_the_collector()
    try:
        return options.run(options) or 0
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted.{interrupt}", file=sys.stderr)
        return 130


def _calm_the_collector() -> None:
    """Searching torch's objects for cycles, as they are imported and again at exit, takes about a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="recbole-guesr", description="GUESR and GACF for RecBole.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", dest="command", required=True)
    for name in COMMANDS:
        module = import_module(f"recbole_guesr.cli.{name}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        command.set_defaults(run=module.run, takes_settings=False)
        module.add_arguments(command)
    return parser
