"""Write a file whole or not at all."""

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from recbole_guesr.errors import UserError


@contextmanager
def atomic_writer(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    path = Path(path)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    """Replace `path` with UTF-8 text, atomically."""
    with atomic_writer(path) as file:
        file.write(text.encode())


def remove_drafts(path: Path) -> None:
    """Delete what a killed `atomic_writer` of `path` left behind."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        draft.unlink()


def make_folder(folder: Path, setting: str) -> None:
    """Create a folder for results, or say at once why none can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --{setting}.") from error
