"""Write a picture of what a model has learned, as one HTML page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.cli.options import add_load_options, load_options, printed_warnings, split_ids
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder, write_text

MOST_USERS = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="MODEL",
        help="a .pth; of a folder or several files, the newest finished model is taken",
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="the page to write (default: the model's path, ending in .html)",
    )
    parser.add_argument(
        "--users",
        type=split_ids,
        action="extend",
        default=[],
        metavar="IDS",
        help="show the lists and latest items of up to 20 users, in place of made-up people's",
    )
    add_load_options(parser)


def run(options: Namespace) -> None:
    if options.output and options.output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--output={options.output}: its name should end in .html.")
    if len(options.users) > MOST_USERS:
        raise UserError(f"--users names {len(options.users):,} users, and the limit is {MOST_USERS}.")
    from recbole_guesr.picture.page import render
    from recbole_guesr.serving.choosing import choose_file
    from recbole_guesr.serving.loading import load

    with printed_warnings():
        path = choose_file(options.paths, options.model_class)
        model, output = load(path, **load_options(options)), options.output or path.with_suffix(".html")
        make_folder(output.parent, "output")
        page = render(model, path, options.users)
    try:
        write_text(output, page)
    except OSError as error:
        raise UserError(f"Cannot write {output}: {error.strerror}.") from error
    print(f"Wrote {output}")
