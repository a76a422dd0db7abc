"""Read one of RecBole's atomic files: a table whose header cells are `name:type`."""

import csv
import io
import re
import warnings
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.parsers import TextFileReader

from recbole_guesr.errors import UserError

MAX_HEADER_LENGTH = 100_000
MAX_TOKEN_LENGTH = 1_000  # RecBole stores every id of a column at the width of the longest
_ROWS_PER_CHUNK = 1_000_000
_SPARE_CELLS = 4  # trailing separators that a row may have beyond the header's
_MISSING_NUMBERS = ["", "nan", "NaN", "NA", "N/A", "null", "None"]
_TYPES = ("token", "token_seq", "float", "float_seq")
_QUOTED = r'(?<![^\t\n])"[^"]*(?:""[^"]*)*"(?![^\t\n])'  # a whole cell, as pandas quotes it
_ROW_WITH_QUOTES = re.compile(rf'^(?=.*")(?:{_QUOTED}|[^\t\n]*)(?:\t(?:{_QUOTED}|[^\t\n]*))*', re.MULTILINE)


@dataclass(frozen=True)
class Column:
    position: int
    type: str


@dataclass
class AtomicFile:
    """`spellings` maps a header name in lower case to the name that the settings use for it.

    A full line that begins with one of `known_ids` is a row, even after a quote that seems open.
    """

    path: Path
    separator: str
    encoding: str | None
    spellings: Mapping[str, str]
    known_ids: Container[str] = ()

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The typed columns. One with no type, which no setting names, is somebody's notes."""
        line, cells = self._header
        columns: dict[str, Column] = {}
        for position, cell in enumerate(cells):
            is_note = ":" not in cell and cell.lower() not in self.spellings
            if not cell or (is_note and any(":" in other for other in cells)):
                continue
            name, _, kind = (part.strip() for part in cell.rpartition(":"))
            if not name or ":" in name or kind.lower() not in _TYPES:
                raise self.error(
                    line,
                    f"header cell {cell[:60]!r} is not name:type, as in user_id:token or timestamp:float. "
                    f"Cells are separated by {self.separator!r}; --field_separator changes that",
                )
            name = self.spellings.get(name.lower(), name)
            if name in columns:
                raise self.error(line, f"two columns stand for {name}")
            columns[name] = Column(position, kind.lower())
        return columns

    def read(self, names: list[str], *, strict: bool = True) -> pd.DataFrame:
        """These columns, indexed by line number, without blank rows.

        Floats are numbers, and the rest categorical text; an empty cell is missing. Unless `strict`,
        cells beyond the header's are ignored, and a token may have any length.
        """
        parts: dict[str, list[Any]] = {name: [] for name in names}
        tokens: dict[str, dict[str, int]] = {name: {} for name in names if self.columns[name].type != "float"}
        first_line = self._header[0] + 1
        with (
            self._explaining_errors(),
            self._chunks({self.columns[name] for name in names}, strict) as chunks,
        ):
            for cells in chunks:
                cells.index += first_line
                if strict:
                    self._refuse_unnamed_cells(cells)
                for name in names:
                    column = cells[self.columns[name].position]
                    if name in tokens:
                        parts[name].append(self._codes(name, column, tokens[name], strict))
                    else:
                        parts[name].append(self._numbers(name, column))
        columns: dict[str, Any] = {name: np.concatenate(parts.pop(name)) for name in names}
        for name, known in tokens.items():
            columns[name] = pd.Categorical.from_codes(columns[name], pd.Index(list(known), dtype=object))
        table = pd.DataFrame(columns, copy=False)
        table.index += first_line
        return table.dropna(how="all")

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.path} line {line}: {problem}.")

    @cached_property
    def _header(self) -> tuple[int, list[str]]:
        """The header's line number and cells."""
        with self._explaining_errors(), self.path.open(encoding=self.encoding or "utf-8") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_HEADER_LENGTH), ""), start=1):
                if len(line) == MAX_HEADER_LENGTH:
                    raise self.error(number, f"the header is longer than {MAX_HEADER_LENGTH:,} characters")
                cells = [_clean(cell) for cell in line.lstrip("\ufeff").split(self.separator)]
                if any(cells):
                    return number, cells
        raise UserError(f"{self.path} is empty.")

    @cached_property
    def _unnamed(self) -> list[int]:
        return [position for position, cell in enumerate(self._header[1] + [""] * _SPARE_CELLS) if not cell]

    def _chunks(self, wanted: set[Column], strict: bool) -> TextFileReader:
        positions = range(len(self._header[1]) + _SPARE_CELLS * strict)
        floats = {column.position for column in wanted if column.type == "float"}
        texts = {column.position for column in wanted} | set(self._unnamed)
        may_be_quoted = self.path.suffix == ".item" and self.separator == "\t"
        return pd.read_csv(
            self._with_one_line_a_row() if may_be_quoted else self.path,
            sep=self.separator if len(self.separator) == 1 else re.escape(self.separator),
            engine="c" if len(self.separator) == 1 else "python",
            encoding="utf-8" if may_be_quoted else self.encoding,
            # Most of RecBole's files quote nothing, and titles in them open quotes that never close.
            quoting=csv.QUOTE_NONE if self.separator == "\t" else csv.QUOTE_MINIMAL,
            skiprows=self._header[0],
            skip_blank_lines=False,
            names=positions,
            index_col=False,
            # `usecols` hides rows that are too long, so a strict read takes one byte of each other cell.
            usecols=None if strict else [column.position for column in wanted],
            dtype={each: object if each in texts else "S1" for each in positions if each not in floats},
            keep_default_na=False,
            na_values=dict.fromkeys(floats, _MISSING_NUMBERS),
            chunksize=_ROWS_PER_CHUNK,
        )

    def _with_one_line_a_row(self) -> io.BytesIO:
        """The file with spaces for the tabs and line breaks inside quotes, which Amazon's titles have."""
        text = self.path.read_text(encoding=self.encoding or "utf-8")
        return io.BytesIO(_ROW_WITH_QUOTES.sub(self._one_line, text).encode())

    def _one_line(self, row: re.Match[str]) -> str:
        """Of the readings with and without quoting, the one that fits the header."""
        joined = re.sub(_QUOTED, lambda cell: re.sub(r"[\t\n]", " ", cell[0]), row[0])
        lines = row[0].split("\n")
        holds_row = any(
            line.split("\t")[0] in self.known_ids for line in filter(self._fits_header, lines[1:])
        )
        if joined == row[0] or (holds_row and self._fits_header(lines[0])):
            return row[0]
        fits_quoted = self._fits_header(joined)
        if fits_quoted == (holds_row or all(map(self._fits_header, lines))):
            raise self.error(
                row.string.count("\n", 0, row.start()) + 1,
                "a quote opens, and it is unclear whether the tabs and line breaks before the next one are "
                "inside its cell. Delete that quote or those breaks; --attribute_field=None ignores the file",
            )
        # Blank lines keep the later rows' numbers.
        return joined + "\n" * (len(lines) - 1) if fits_quoted else row[0]

    def _fits_header(self, line: str) -> bool:
        tabs = "\t".join(self._header[1]).rstrip().count("\t")
        return line.rstrip().count("\t") <= tabs <= line.count("\t")

    def _codes(self, name: str, cells: pd.Series, known: dict[str, int], strict: bool) -> np.ndarray:
        """Each cell's number in `known`, which gains the new ones, or -1 for an empty cell."""
        codes, distinct = pd.factorize(cells.to_numpy())
        longest = max(distinct, key=len, default="")
        if strict and self.columns[name].type == "token" and len(longest) > MAX_TOKEN_LENGTH:
            problem = f"{name} {longest[:60]!r}... is longer than {MAX_TOKEN_LENGTH:,} characters"
            raise self.error((cells == longest).idxmax(), problem)
        numbers = [known.setdefault(cell, len(known)) if cell else -1 for cell in map(_clean, distinct)]
        return np.array([*numbers, -1], np.int32)[codes]

    def _numbers(self, name: str, cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = cells.dropna().map(lambda cell: _clean(str(cell)))
        numbers = pd.to_numeric(text, errors="coerce")
        wrong = text[numbers.isna() & ~text.isin(_MISSING_NUMBERS)]
        if len(wrong):
            raise self.error(
                wrong.index[0], f"{name} {wrong.iloc[0][:60]!r} is not a number, such as 4 or 4.5"
            )
        return numbers.reindex(cells.index)

    def _refuse_unnamed_cells(self, cells: pd.DataFrame) -> None:
        for position in self._unnamed:
            filled = cells[position][cells[position].to_numpy() != ""].dropna()
            stray = filled[filled.map(_clean) != ""]
            if len(stray):
                raise self.error(
                    stray.index[0], f"the cell {stray.iloc[0][:60]!r} has no column in the header"
                )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                warnings.simplefilter("ignore", pd.errors.DtypeWarning)
                yield
        except UnicodeError as error:
            raise UserError(
                f"{self.path} is not {self.encoding or 'UTF-8'} text. Name its encoding, "
                "as in --encoding=utf-16 or --encoding=cp1252."
            ) from error
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            raise UserError(
                f"{self.path} has a row that does not fit its header: {str(error).strip()}"
            ) from error
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from error


def _clean(cell: str) -> str:
    """A cell without the spaces around it, or the quotes that a spreadsheet adds."""
    cell = cell.strip()
    if cell.startswith('"') and re.fullmatch(r'"(?:[^"]|"")*"', cell):
        return cell[1:-1].replace('""', '"').strip()
    return cell
