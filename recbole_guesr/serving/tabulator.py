"""The one place where blocks of queries become tables."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from recbole_guesr.data.queries import Queries
from recbole_guesr.ranking import Lists
from recbole_guesr.serving.descriptions import Descriptions
from recbole_guesr.serving.ids import IdMap, switch, whole_number
from recbole_guesr.serving.lister import Lister
from recbole_guesr.serving.rules import Rules
from recbole_guesr.serving.search import Search

if TYPE_CHECKING:
    from recbole_guesr.serving.reasons import Reasons

QUERIES_PER_BLOCK = 256

Columns = dict[str, Any]
"""A table as an array for each column."""


class Request(NamedTuple):
    """What a call wants for its queries. Their `labels` are ids of `label_ids`, or else plain text."""

    labels: list[str]
    label_ids: IdMap | None
    rules: Rules
    k: int
    details: bool
    explain: bool

    @classmethod
    def of(
        cls, labels: list[str], label_ids: IdMap | None, rules: Rules, k: Any, details: Any, explain: Any
    ) -> "Request":
        k, details, explain = whole_number("k", k), switch("details", details), switch("explain", explain)
        return cls(labels, label_ids, rules, k, details, explain)


class Tabulator:
    def __init__(self, lister: Lister, items: IdMap) -> None:
        self.descriptions = Descriptions(lister.file)
        self._lister, self._items = lister, items
        self._filtered_out = Queries.known(lister.file.filtered_out)
        self._lock = Lock()  # a scorer may keep state between its steps, as RecBole's models do

    def __reduce__(self) -> tuple[Any, ...]:
        """A lock cannot be copied, or sent to another process."""
        return Tabulator, (self._lister, self._items)

    def recommended(self, queries: Queries, request: Request) -> Iterator[Columns]:
        return self.tables(self._lister.search(len(queries), request.rules, request.k), queries, request)

    def tables(self, search: Search, queries: Queries, request: Request) -> Iterator[Columns]:
        """A table for each block, and one with no rows where there is no query."""
        for start in range(0, max(len(queries), 1), QUERIES_PER_BLOCK):
            labels = request.labels[start : start + QUERIES_PER_BLOCK]
            block = queries[start + np.arange(len(labels))]
            lists = Lists(torch.empty(0, 0), torch.empty(0, 0, dtype=torch.int64))
            reasons: list[str] = []
            if labels:
                with self._lock:
                    lists, reasons = self._lists(search, block, labels, request)
            typed = request.label_ids.typed(labels) if request.label_ids else np.array(labels, dtype=object)
            yield self.table(typed, lists, request.details, reasons if request.explain else None)

    def table(
        self, labels: Any, lists: Lists, details: bool = False, reasons: list[str] | None = None
    ) -> Columns:
        """A row for each filled place of the `lists`. `labels` is an array with an entry for each list."""
        filled = lists.scores.numpy() > -np.inf
        (rows, places), items = filled.nonzero(), lists.items.numpy()[filled]
        columns = {
            "query": labels[rows],
            "rank": places + 1,
            "item_id": self._items.ids[items - 1],
            "score": lists.scores.numpy()[filled],
        }
        if details:
            categories = (list(self.descriptions.categories[item]) for item in items)
            columns["title"] = self.descriptions.titles[items]
            columns["categories"] = np.fromiter(categories, object, len(items))
        if reasons is not None:
            columns["because"] = np.array(reasons, dtype=object)
        return columns

    def _lists(
        self, search: Search, block: Queries, labels: list[str], request: Request
    ) -> tuple[Lists, list[str]]:
        seen = [block, self._filtered_out[block.users]] if len(self._filtered_out.items) else [block]
        rules = request.rules.filter(labels, seen)
        lists = search(block, rules, min(request.k, len(self._items.texts)))
        if not request.explain:
            return lists, []
        return lists, self._reasons.of(block, lists, rules, request.rules.exclude_seen)

    @cached_property
    def _reasons(self) -> "Reasons":
        from recbole_guesr.serving.reasons import Reasons  # imports numba

        return Reasons(self._lister, self.descriptions)


def frame(table: Columns) -> pd.DataFrame:
    return pd.DataFrame(table, copy=False)


def as_frame(tables: Iterable[Columns]) -> pd.DataFrame:
    return joined(map(frame, tables))


def as_rows(tables: Iterable[Columns]) -> list[dict[str, Any]]:
    """In plain Python values."""
    return [
        dict(zip(table, row, strict=True))
        for table in tables
        for row in zip(*(column.tolist() for column in table.values()), strict=True)
    ]


def joined(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    tables = list(blocks)
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
