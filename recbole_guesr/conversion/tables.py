"""Open a user's CSV, JSON Lines or Parquet file as a DuckDB query whose cells are all text."""

import bz2
import glob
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
from backports import zstd

from recbole_guesr.errors import UserError

MEMORY_LIMIT = "1GB"  # DuckDB spills to the scratch folder beyond this
TOP_ROWS = 30  # how far down a header may stand
_CHUNK_CHARACTERS = 1 << 20
_JSON, _PARQUET = {".json", ".jsonl", ".ndjson"}, {".parquet", ".pq"}
# What Python's str.strip removes, and so the reader of atomic files.
_SPACE = r"[\pZ\t-\r\x1c-\x1f\x85]+"


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    """A database that fetches no extension, and reads times without an offset as UTC."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "threads": 2,
            "temp_directory": str(scratch / "spill"),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false").fetchall()
    return database


def literal(text: str | Path) -> str:
    """`text` as an SQL string."""
    return "'" + str(text).replace("'", "''") + "'"


def trimmed(cell: str) -> str:
    """SQL for a cell without the spaces around it; NULL if nothing is left."""
    return f"nullif(regexp_replace({cell}, '^{_SPACE}|{_SPACE}$', '', 'g'), '')"


@dataclass(frozen=True)
class Source:
    """A file and how to read it. `prefix` starts the names of its flags."""

    path: Path
    encoding: str | None
    separator: str | None
    quoted: bool
    prefix: str = ""

    def flag(self, name: str) -> str:
        return f"--{self.prefix}{name}"

    def not_text(self, where: str = "") -> UserError:
        flag = self.flag("encoding")
        return UserError(
            f"{self.path}{where} is not {self.encoding or 'UTF-8'} text. "
            f"Name its encoding, as in {flag}=cp1252 or {flag}=utf-16."
        )

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self.not_text() from error
        except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError, zipfile.BadZipFile) as error:
            raise UserError(
                f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}."
            ) from error
        except duckdb.Error as error:
            # DuckDB goes on to name our copy of the file, and options of its own.
            reason = re.sub(
                r'(?s)^[\w ]+ Error: | (in )?file "[^"]*",?|(Possible|Try |It was not|LINE 1).*',
                "",
                str(error),
            )
            reason = re.sub(r"(Original Line: .{60}).+", r"\1...", reason)
            reason = " ".join(reason.split())[:300].rstrip(".")
            advice = f" Correct the row, or give {self.flag('separator')} or --no_quotes." * (
                "CSV" in str(error)
            )
            raise UserError(f"Cannot read {self.path}: {reason}.{advice}") from error


@dataclass(frozen=True)
class Table:
    """`cells` are SQL expressions over `query`. A text file has no `names`: its header is a row."""

    source: Source
    query: str
    cells: list[str]
    names: list[str] | None = None

    def top_rows(self, database: duckdb.DuckDBPyConnection) -> list[list[str]]:
        """The first rows, with "" for an empty cell."""
        cells = ", ".join(f"coalesce({trimmed(cell)}, '')" for cell in self.cells)
        return [
            list(row)
            for row in database.execute(f"SELECT {cells} FROM {self.query} LIMIT {TOP_ROWS}").fetchall()
        ]


def open_table(database: duckdb.DuckDBPyConnection, source: Source, scratch: Path) -> Table:
    """The format and the compression go by the file's name."""
    suffixes = [suffix.lower() for suffix in source.path.suffixes]
    if _PARQUET & set(suffixes[-1:]):
        return _parquet_table(database, source)
    if {".xls", ".xlsx", ".ods"} & set(suffixes[-1:]):
        raise UserError(f"{source.path} is a workbook. Save its sheet as CSV first.")
    copy = scratch / f"{source.prefix}table"
    _copy_as_utf8(source, copy)
    return (_json_table if _JSON & set(suffixes[-2:]) else _text_table)(database, source, copy)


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


def _copy_as_utf8(source: Source, copy: Path) -> None:
    """DuckDB alone needs a downloaded extension for most encodings, and refuses mixed line ends.

    Unless an encoding is named, bytes that are not UTF-8 become U+FFFD: they matter only in a column
    that is used, and are refused there.
    """
    with _OPENERS.get(source.path.suffix.lower(), open)(source.path, "rb") as raw, copy.open("wb") as file:
        try:
            text = io.TextIOWrapper(
                raw, source.encoding or "utf-8", "strict" if source.encoding else "replace"
            )
        except LookupError:
            raise UserError(f"There is no encoding '{source.encoding}'. Try cp1252 or utf-16.") from None
        chunk = text.readline().removeprefix("\ufeff")
        if not chunk:
            raise UserError(f"{source.path} is empty.")
        while chunk:
            if "\0" in chunk:
                raise source.not_text(" holds NUL characters, so it")
            # DuckDB skips an empty line, and rows would no longer be numbered as the user sees them.
            file.write(re.sub(r"\n(?=\n)", "\n ", "\n" + chunk)[1:].encode())
            chunk = text.read(_CHUNK_CHARACTERS) + text.readline()


def _text_table(database: duckdb.DuckDBPyConnection, source: Source, copy: Path) -> Table:
    """DuckDB finds the separator, unless it is ::. It may not guess a comment mark or skip rows."""
    with copy.open(encoding="utf-8") as file:
        has_colons = re.match(r"\s*[^,;|\t\n]*::", file.read(_CHUNK_CHARACTERS))
    separator = source.separator or ("::" if has_colons else None)
    quoted = source.quoted and separator != "::"
    quote = literal('"' * quoted)
    dialect = f"{_exact(copy)}, quote={quote}, escape={quote}, comment='', null_padding=true, parallel=false"
    given = f", delim={literal(separator)}" if separator else ""
    sniffed = f"sniff_csv({dialect}{given}, all_varchar=true, strict_mode=false)"
    [(separator, width)] = database.execute(f"SELECT Delimiter, len(Columns) FROM {sniffed}").fetchall()
    if quoted:
        # DuckDB silently drops all that follows a quote that never closes. This blank row makes it an error.
        with copy.open("ab") as end:
            end.write(b'\n"\x1f"\n')
    cells = [f"c{position}" for position in range(width + 1)]
    reader = f"{dialect}, delim={literal(separator)}, {_as_text(cells)}, auto_detect=false, header=false"
    return Table(source, f"read_csv({reader}, hive_partitioning=false)", cells)


def _json_table(database: duckdb.DuckDBPyConnection, source: Source, copy: Path) -> Table:
    reader = f"{_exact(copy)}, records=true, hive_partitioning=false"
    names = list(_describe(database, f"read_json({reader}, maximum_depth=1, map_inference_threshold=-1)"))
    return Table(source, f"read_json({reader}, {_as_text(names)})", [*map(_identifier, names)], names)


def _parquet_table(database: duckdb.DuckDBPyConnection, source: Source) -> Table:
    query = f"read_parquet({_exact(source.path.resolve(strict=True))}, hive_partitioning=false)"
    kinds = _describe(database, query)
    cells = [
        f"{'to_json' if kind.endswith(']') else ''}({_identifier(name)})::VARCHAR"
        for name, kind in kinds.items()
    ]
    return Table(source, query, cells, list(kinds))


def _describe(database: duckdb.DuckDBPyConnection, query: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in database.execute(f"DESCRIBE FROM {query}").fetchall()}


def _as_text(names: list[str]) -> str:
    return "columns={" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _exact(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return literal(glob.escape(str(path)))
