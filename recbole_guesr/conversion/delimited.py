"""Read text whose cells are divided by a separator."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, Any

from recbole_guesr.conversion.opening import Source
from recbole_guesr.conversion.roles import Layout, count_usual_names
from recbole_guesr.errors import UserError

BATCH_ROWS = 500  # so few that their cells stay in the cache, and the garbage collector has little to see
TOP_ROWS = 30  # how far down a header may stand
MAX_CELL_LENGTH = 2_000_000
_TOP_LINES = 1_000
_SEPARATORS = ("\t", "::", ";", ",", "|")


class DelimitedTable:
    labels = None

    def __init__(self, source: Source, text: IO[str]) -> None:
        lines = [text.readline().removeprefix("\ufeff"), *islice(text, _TOP_LINES)]
        if "\0" in lines[0]:  # as in UTF-16
            raise source.not_text(" holds NUL characters, so it")
        self._source, self._lines = source, chain(lines, text)
        self._separator = source.separator or max(
            (*_SEPARATORS, " "), key=lambda each: self._fit(lines, each)
        )
        self.top = self._top(lines, self._separator)

    def batches(self, positions: list[int], layout: Layout) -> Iterator[list[list[str]]]:
        for rows in filter(None, self._checked_rows(layout)):
            yield [[row[position] for row in rows] for position in positions]

    def _split(self, lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
        quoting: Any = csv.QUOTE_MINIMAL if self._source.quoted else csv.QUOTE_NONE
        if separator == "::":  # MovieLens quotes nothing
            return (line.rstrip("\n").split(separator) for line in lines)
        if len(separator) > 1:
            rows = self._split((line.replace(separator, "\x1f") for line in lines), "\x1f", strict=strict)
            return ([cell.replace("\x1f", separator) for cell in row] for row in rows)
        return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)

    def _top(self, lines: list[str], separator: str) -> list[list[str]]:
        rows: list[list[str]] = []
        # The full read names the row at fault.
        with _long_cells(), suppress(csv.Error):
            rows.extend(islice(self._split(lines, separator, strict=False), TOP_ROWS))
        return [[cell.strip() for cell in row] for row in rows]

    def _fit(self, lines: list[str], separator: str) -> tuple[bool, int, bool, int, int]:
        """The best separator shows a header, or else gives the most rows of one width. Spaces come last."""
        rows = [row for row in self._top(lines, separator) if any(row)]
        divided = [row for row in rows if len(row) > 1]
        [(width, count)] = Counter(map(len, divided)).most_common(1) or [(0, 0)]
        names = max(map(count_usual_names, divided), default=0)
        is_mark = separator != " " and (names > 1 or 2 * len(divided) > len(rows))
        return is_mark, names * (names > 1), bool(divided), count, width

    def _checked_rows(self, layout: Layout) -> Iterator[list[list[str]]]:
        """The rows below the header, at the table's width. Only a batch with an odd row is gone through."""
        reader, done = self._split(self._lines, self._separator, strict=True), 0
        while True:
            rows: list[list[str]] = []
            lines_before = getattr(reader, "line_num", 0)
            try:
                with _long_cells():
                    rows.extend(islice(reader, BATCH_ROWS))
            except csv.Error as error:
                self._mend(rows, done, layout)  # an earlier row may be at fault too
                problem = "a quote does not close, or closes within a cell"
                if "limit" in str(error):
                    problem = (
                        f"a cell is longer than {MAX_CELL_LENGTH:,} characters, or a quote does not close"
                    )
                raise self._quote_error(done + len(rows) + 1, problem) from error
            if not rows:
                return
            spans_lines = getattr(reader, "line_num", 0) > lines_before + len(rows)
            if spans_lines or layout.open_ended or set(map(len, rows)) != {layout.width}:
                self._mend(rows, done, layout)
            yield rows[max(layout.skipped - done, 0) :]
            done += len(rows)

    def _mend(self, rows: list[list[str]], done: int, layout: Layout) -> None:
        """Bring the rows that follow the first `done` to the table's width, or refuse one."""
        width = layout.width
        has_cell_an_item = any(any(row[width:]) for row in self.top)
        for number, row in enumerate(rows, start=done + 1):
            if "\n" in "".join(row):
                self._refuse_swallowed_rows(number, row)
            if layout.open_ended and (has_cell_an_item or any(row[width:])):
                row[width - 1 :] = [json.dumps(row[width - 1 :])]
            if len(row) != width:
                if number > layout.skipped:
                    self._refuse_stray_cells(number, row[width:], layout)
                row += [""] * (width - len(row))

    def _refuse_stray_cells(self, number: int, cells: list[str], layout: Layout) -> None:
        if stray := "".join(cells).strip():
            other = ". If a row holds a user's whole sequence, give --sequences" * (layout.names is None)
            raise self._source.error(
                number,
                f"the cell {stray[:60]!r} lies beyond the table's {layout.width} columns. Put quotes around "
                f"cells that hold the separator, or name it with {self._source.flag('separator')}{other}",
            )

    def _refuse_swallowed_rows(self, number: int, row: list[str]) -> None:
        """Two stray quotes make one cell of the rows between them. Those lines look like their host."""
        first, *others = (line.split(self._separator) for line in self._separator.join(row).split("\n"))
        numeric = [place for place, cell in enumerate(row) if re.fullmatch(r"\d[\d.:/ TZ+-]*", cell)]

        def is_row(cells: list[str]) -> bool:
            if len(cells) < len(row):
                return False
            if numeric:
                return all(re.fullmatch(r"[\d.:/ TZ+-]+", cells[place]) for place in numeric)
            return len(cells) == len(row) and not any(cell.startswith(" ") for cell in cells)

        if is_row(first) and any(map(is_row, others)):
            raise self._quote_error(number, f"a quoted cell takes in the next {len(others)} rows")

    def _quote_error(self, number: int, problem: str) -> UserError:
        advice = f"Correct the row, or give --no_quotes or {self._source.flag('separator')}"
        return self._source.error(number, f"{problem}. {advice}")


@contextmanager
def _long_cells() -> Iterator[None]:
    """The limit belongs to the whole process, so the caller gets theirs back."""
    before = csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(before)
