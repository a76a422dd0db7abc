"""Recommendations from a model file, in the user's own ids."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Iterator
from copy import copy, deepcopy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.ranking import Lists, top_k
from recbole_guesr.serving.asking import Asking, Moment
from recbole_guesr.serving.guesr_scorer import Cosines
from recbole_guesr.serving.ids import IdMap, Ids, IdsByQuery, as_texts, whole_number
from recbole_guesr.serving.lister import Lister
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.notices import Notice, Warn, report
from recbole_guesr.serving.rules import RuleReader
from recbole_guesr.serving.saving import write_model_file
from recbole_guesr.serving.search import Scorer
from recbole_guesr.serving.tabulator import Columns, Request, Tabulator, as_frame, as_rows, frame

if TYPE_CHECKING:
    from recbole_guesr.serving.retrieval import ApproximateIndex


class Recommender:
    """What `load` returns. Lists are DataFrames of query, rank (from 1), item_id and score.

    Ids come back as text, or in the type of a DataFrame's column of numbers or UUIDs that it learned from.
    Several threads may call one model: they take turns, a block of queries at a time.

    Attributes:
        user_ids: the ids of the users that the model knows.
        item_ids: the ids of its items. Those without rows come last.
        exclude_seen: whether lists hide seen items unless a call says otherwise, as in the model's training.
        settings: the settings that it was trained with.
    """

    def __init__(
        self,
        file: ModelFile,
        scorer: Scorer,
        index: "ApproximateIndex | None",
        reopen: Callable[[ModelFile], "Recommender"],
    ) -> None:
        self._reopen = reopen
        self.exclude_seen: bool = file.section["exclude_seen"]
        self.settings: dict[str, Any] = deepcopy(file.settings)
        self._users = IdMap("user", file.user_ids, file.id_types.get("user"))
        self._items = IdMap("item", file.item_ids, file.id_types.get("item"))
        # The lister has the file and the scores by item number, for the other parts of this package.
        self._file, self._scorer, self.lister = file, scorer, Lister(file, scorer, index)
        self._asking = Asking(self.lister, self._users, self._items)
        self._tabulator = Tabulator(self.lister, self._items)
        self._collect: Callable[[Iterable[Columns]], Any] = as_frame

    @cached_property
    def user_ids(self) -> list[Any]:
        return self._users.ids.tolist()

    @cached_property
    def item_ids(self) -> list[Any]:
        return self._items.ids.tolist()

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        history: Ids | Iterable[Ids] | IdsByQuery | None = None,
        at: Moment | None = None,
        exclude_seen: bool | None = None,
        allow: Ids | IdsByQuery | None = None,
        exclude: Ids | IdsByQuery | None = None,
        categories: Ids | IdsByQuery | None = None,
        details: bool = False,
        explain: bool = False,
        warn: Warn | None = None,
    ) -> pd.DataFrame:
        """The top k items for users, or for new histories.

        Args:
            users: one id or several, each scored from their whole history. An unknown user is taken for
                someone new, with a warning.
            k: the length of each list. It is shorter where too few items remain.
            history: items that have just been had, oldest first. Alone, they are those of someone new, and
                a list, dict or Series of histories is a batch, named by its positions or labels. With
                `users`, they go on top of the user's history; several users take a list each, or a dict.
                An unknown item is skipped, and a history with no other gets what is popular now, each with
                a warning.
            at: when the lists are asked for, as a date, a datetime or a number in the data's own unit. The
                default is the end of the data, and an earlier time is an error. Only evidence uses it.
            exclude_seen: whether to hide the items that a query has had. By default, as in training.
            allow: the only items to recommend. A dict or a Series of lists gives a query its own, and
                leaves the queries that it does not name unconfined.
            exclude: the items never to recommend, given in the same ways.
            categories: only the items that have one of these are recommended. They are given in those ways.
            details: whether to add each item's `title`, and the list of its `categories`.
            explain: whether to add `because`, each item's strongest reason in words.
            warn: a function that is given each warning, as a `Notice`, in place of Python's `warnings`.
        """
        notices: list[Notice] = []
        if users is not None:
            names, queries = self._asking.known(users, history, at, notices)
            labels: Container[str] = ChainMap(dict.fromkeys(names, 0), self._users.by_text)
        elif history is not None:
            names, queries = self._asking.new(history, at, notices)
            labels = set(names)
        else:
            raise UserError("Give users, a history, or both. recommend_all covers every user.")
        hide = self.exclude_seen if exclude_seen is None else exclude_seen
        rules = self._reader(labels, notices).rules(hide, allow, exclude, categories)
        request = Request.of(names, None if users is None else self._users, rules, k, details, explain)
        report(notices, warn)
        return self._collect(self._tabulator.recommended(queries, request))

    def recommend_all(
        self,
        k: int = 10,
        *,
        at: Moment | None = None,
        exclude_seen: bool | None = None,
        allow: Ids | IdsByQuery | None = None,
        exclude: Ids | IdsByQuery | None = None,
        categories: Ids | IdsByQuery | None = None,
        details: bool = False,
        explain: bool = False,
        warn: Warn | None = None,
    ) -> Iterator[pd.DataFrame]:
        """The lists of every known user, a few hundred users to a DataFrame.

        Every argument is as in `recommend`.
        """
        notices: list[Notice] = []
        hide = self.exclude_seen if exclude_seen is None else exclude_seen
        rules = self._reader(self._users, notices).rules(hide, allow, exclude, categories)
        request = Request.of(self._file.user_ids, self._users, rules, k, details, explain)
        queries = self._asking.everyone(at)
        report(notices, warn)
        return map(frame, self._tabulator.recommended(queries, request))

    def similar_items(
        self,
        items: Ids,
        k: int = 10,
        *,
        allow: Ids | IdsByQuery | None = None,
        exclude: Ids | IdsByQuery | None = None,
        categories: Ids | IdsByQuery | None = None,
        details: bool = False,
        warn: Warn | None = None,
    ) -> pd.DataFrame:
        """The k other items of highest cosine with each of `items`.

        The other arguments are as in `recommend`.

        Args:
            items: one id or several. An unknown one is an error.
        """
        notices: list[Notice] = []
        names = as_texts(items, "items", floats=self._items.floats)
        rules = self._reader(self._items, notices).rules(True, allow, exclude, categories)
        request = Request.of(names, self._items, rules, k, details, False)
        queries = Queries.new(list(self._items.required(names)[:, None]))
        report(notices, warn)
        return self._collect(self._tabulator.tables(self.lister.similar, queries, request))

    def update(
        self,
        rows: pd.DataFrame | str | PathLike[str] | None = None,
        items: pd.DataFrame | str | PathLike[str] | None = None,
        *,
        epochs: int = 0,
        forget: Ids | None = None,
        **options: Any,
    ) -> "Recommender":
        """A new model that has taken in new rows and items. This one, and its file, stay as they are.

        Args:
            rows: a DataFrame or a file of interactions. Those that the model already has are skipped.
            items: a DataFrame or a file with the titles or categories of new or changed items.
            epochs: how long to go on training. With 0, only histories, the catalogue and counts change.
            forget: the users to remove, with their histories and vectors.
            options: those of `convert`, over the ones that the model's own table was read with.
        """
        from recbole_guesr.updating.update import updated  # imports DuckDB and numba

        return self._reopen(updated(self._file, rows, items, epochs=epochs, forget=forget, **options).file)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, whole or not at all.

        Args:
            path: the file to write, which may be the one that the model was loaded from.
        """
        write_model_file(self._file, Path(path))

    def graph_neighbours(self, items: Ids, k: int = 10) -> pd.DataFrame:
        """The `k` strongest edges of each of `items` in GUESR's item graph, with their weights as scores.

        Args:
            items: one id or several.
            k: how many edges to give. The file holds as many as the setting `graph_neighbours` says.
        """
        names = as_texts(items, "items", floats=self._items.floats)
        numbers = self._items.required(names)
        ends, weights = (self._stored(key, "graph") for key in ("neighbours", "neighbour_weights"))
        numbers[numbers >= len(ends)] = 0  # which has no edges either
        ends, weights = ends[numbers], weights[numbers]
        scores, places = top_k(weights.masked_fill(weights <= 0, -torch.inf), whole_number("k", k))
        return frame(self._tabulator.table(self._items.typed(names), Lists(scores, ends.gather(1, places))))

    def item_vectors(self) -> pd.DataFrame:
        """A copy of the vectors that items are scored with: a row for each item, indexed by its id."""
        if not isinstance(self._scorer, Cosines):
            raise UserError(f"This {self._file.settings['model']} file holds no item vectors.")
        return pd.DataFrame(self._scorer.item_vectors[1:].numpy(), self._item_index(None), copy=True)

    def item_buckets(self) -> pd.Series:
        """The number of each item's bucket in the saved epoch, indexed by the item's id."""
        buckets = self._stored("buckets", "buckets").numpy()
        return pd.Series(buckets, self._item_index(len(buckets)), name="bucket", copy=True)

    def giving_rows(self) -> Any:
        """The same model, with a list of dicts in place of each call's DataFrame, which is slow to make."""
        model = copy(self)
        model._collect = as_rows
        return model

    def _reader(self, labels: Container[str], notices: list[Notice]) -> RuleReader:
        return RuleReader(self._items, self._tabulator.descriptions, labels, notices)

    def _item_index(self, count: int | None) -> pd.Index:
        return pd.Index(self._items.ids[:count].copy(), name="item_id")

    def _stored(self, key: str, what: str) -> Tensor:
        stored = self._file.model.get(key)
        if stored is None or not stored.numel():
            raise UserError(f"This {self._file.settings['model']} file holds no {what}.")
        return stored
