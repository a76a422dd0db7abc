"""Give recommendations over HTTP, and swap in the model's file when it is replaced."""

import logging
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from recbole_guesr.cli.options import add_load_options, load_options, printed_warnings
from recbole_guesr.errors import UserError

_EXTRA = ("fastapi", "fastapi_offline", "uvicorn")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="MODEL",
        help="a .pth, or a folder whose newest finished model is served at any time",
    )
    parser.add_argument(
        "--port", type=int, default=8000, help="the port to listen on, or 0 for any free one (default: 8000)"
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add_load_options(parser)
    parser.epilog = "Any address but loopback needs a token, in the environment variable RECBOLE_GUESR_TOKEN."


def run(options: Namespace) -> None:
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        raise UserError(
            f'`serve` needs {", ".join(missing)}. In a clone of recbole-guesr, run: pip install ".[serve]"'
        )
    from recbole_guesr.server.listening import serve

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("recbole_guesr.server").setLevel(logging.INFO)
    with printed_warnings():
        serve(options.path, options.host, options.port, **load_options(options))
