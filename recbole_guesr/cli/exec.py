"""Run an unmodified RecBole script, such as run_hyper.py, with the plugin registered."""

from argparse import REMAINDER, ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="the Python file to run")
    arguments = parser.add_argument(
        "arguments", nargs=REMAINDER, metavar="ARGS", help="arguments that the script is given as they are"
    )
    arguments.required = False


def run(options: Namespace) -> None:
    if not Path(options.script).is_file():
        raise UserError(
            f"There is no script {options.script}. RecBole's own scripts are in its repository, "
            "https://github.com/RUCAIBox/RecBole, and not in its package."
        )
    if _tool(options.arguments) == "ray":
        raise UserError(
            "--tool=Ray is not supported: Ray's workers would not have the plugin registered. "
            "Use --tool=Hyperopt, or `recbole-guesr tune`."
        )
    from recbole_guesr.host.scripts import run_script
    from recbole_guesr.models.registry import register

    run_script(options.script, options.arguments, register)


def _tool(arguments: list[str]) -> str:
    """The --tool of run_hyper.py, read as that script reads it."""
    parser = ArgumentParser(add_help=False)
    parser.add_argument("--tool", nargs="?")
    return (parser.parse_known_args(arguments)[0].tool or "").lower()
