"""Write a file whole or not at all, and tell whether files have changed."""

import glob
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from recbole_guesr.errors import UserError

_CHUNK_BYTES = 1 << 20


@contextmanager
def atomic_writer(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error.

    It keeps the permissions of the file that it replaces, which may have been made private.
    """
    path = Path(path)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    """Replace `path` with UTF-8 text, atomically."""
    write_texts({Path(path): text})


def write_texts(texts: Mapping[Path, str | bytes]) -> None:
    """Replace files that belong together. A full disk replaces none of them."""
    with ExitStack() as drafts:
        for path, text in texts.items():
            file = drafts.enter_context(atomic_writer(path))
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()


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


def digest(paths: Iterable[Path]) -> str:
    """A hash of the files' names and contents, in this order. A .resume file stores one of its data."""
    hashed = hashlib.sha256()
    for path in paths:
        hashed.update(f"{path.name} {path.stat().st_size}\n".encode())
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                hashed.update(chunk)
    return hashed.hexdigest()
