"""Take new rows and items into a saved model, or forget users, without its data set."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from recbole_guesr.cli.options import printed_warnings, split_ids
from recbole_guesr.conversion.options import add_table_flags, table_flags
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder
from recbole_guesr.settings.imports import import_class


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="MODEL", help="a .pth; of a folder, the newest finished model is taken"
    )
    parser.add_argument(
        "rows", nargs="?", metavar="FILE", help="a table of rows, read as the model's own was"
    )
    parser.add_argument(
        "--output",
        required=True,
        type=Path,
        metavar="NEW.pth",
        help="the file to write, which may be MODEL itself",
    )
    parser.add_argument(
        "--epochs",
        type=int,
        default=0,
        metavar="N",
        help="also go on training for this many epochs (default: 0)",
    )
    parser.add_argument("--forget", type=split_ids, action="extend", metavar="IDS", help="remove these users")
    parser.add_argument(
        "--forget_file",
        type=Path,
        metavar="FILE",
        help="remove the users in this file, which has one id a line",
    )
    parser.add_argument(
        "--model",
        metavar="CLASS",
        help="your own class, as mymodel.MyModel; or the model to take from a folder",
    )
    parser.add_argument(
        "--data_path",
        metavar="FOLDER",
        help="the folder that holds the data set, for a model file that holds no rows",
    )
    add_table_flags(parser)


def run(options: Namespace) -> None:
    output, model = options.output, options.model
    if output.suffix != ".pth" or output.is_dir():
        raise UserError(f"--output={output}: it should be a file whose name ends in .pth.")
    make_folder(output.parent, "output")
    from recbole_guesr.serving.choosing import choose_file
    from recbole_guesr.serving.filter_files import read_ids
    from recbole_guesr.serving.loading import open_file
    from recbole_guesr.serving.saving import write_model_file
    from recbole_guesr.updating.update import updated

    at_start = _stamp(output)
    with printed_warnings():
        path = choose_file(options.path, model)
        file = open_file(
            path, import_class(model) if model and "." in model else model, data_path=options.data_path
        )[0]
        listed = options.forget_file and read_ids(options.forget_file, set(file.user_ids), "user")
        given = table_flags(options) | {"forget": options.forget, "forget_listed": listed}
        new, summary = updated(file, options.rows, epochs=options.epochs, **given)
    if _stamp(output) != at_start:  # going on would undo the other's rows, or bring back a forgotten user
        raise UserError(f"Something else replaced {output} meanwhile, so it was left alone. Run this again.")
    if at_start and not output.samefile(path):
        print(f"warning: Earlier updates of {output} are not carried over: it is not MODEL.", file=sys.stderr)
    elif at_start and new is file:
        print(summary)
        return
    write_model_file(new, output)
    sizes = f"{len(new.trained):,} rows, {len(new.user_ids):,} users, {len(new.item_ids):,} items"
    print(f"{summary}\nSaved {output}: {sizes}")


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None
