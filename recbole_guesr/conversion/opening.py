"""Where a table comes from, and what to say when it cannot be read."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import duckdb
import pandas as pd
from backports import zstd

from recbole_guesr.errors import UserError


class NoRows(UserError):
    """A sound table with nothing in it, which is no fault in the export of a quiet day."""


@dataclass(frozen=True, eq=False)
class Source:
    """A file or a DataFrame, and how to read it. `prefix` starts the names of its flags."""

    table: Path | pd.DataFrame
    encoding: str | None
    separator: str | None
    quoted: bool
    prefix: str = ""

    def __str__(self) -> str:
        if isinstance(self.table, Path):
            return str(self.table)
        return "The DataFrame of items" if self.prefix else "The DataFrame"

    def flag(self, name: str) -> str:
        return f"--{self.prefix}{name}"

    def error(self, row: int, problem: str) -> UserError:
        return UserError(f"{self} row {row}: {problem}.")

    def not_text(self, where: str = "") -> UserError:
        flag = self.flag("encoding")
        return UserError(
            f"{self}{where} is not {self.encoding or 'UTF-8'} text. "
            f"Name its encoding, as in {flag}=cp1252 or {flag}=utf-16."
        )

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The file as a stream, so that no copy of it is ever made.

        Unless an encoding is named, bytes that are not UTF-8 become U+FFFD: they matter only in a column
        that is used.
        """
        with _OPENERS.get(self.table.suffix.lower(), open)(self.table, "rb") as raw:
            try:
                text = io.TextIOWrapper(
                    raw, self.encoding or "utf-8", "strict" if self.encoding else "replace"
                )
            except LookupError:
                raise UserError(f"There is no encoding '{self.encoding}'. Try cp1252 or utf-16.") from None
            yield text

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self.not_text() from error
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, zipfile.BadZipFile) as error:
            raise UserError(f"Cannot read {self}: {getattr(error, 'strerror', None) or error}.") from error
        except duckdb.Error as error:
            raise UserError(f"Cannot read {self}: {reason_of(error)}.") from error


def reason_of(error: duckdb.Error) -> str:
    """DuckDB's message, without the SQL that we wrote and its advice on that."""
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0])[:300].rstrip(".!")


def _open_zip(path: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise UserError(f"{path} holds {len(names)} files. Unpack it, and name the one to read.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zip": _open_zip,
}
