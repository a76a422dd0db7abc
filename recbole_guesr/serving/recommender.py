"""Recommendations from a model file, in the user's own ids."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_guesr.data.clock import end_of, read_time, show_time, unit_of
from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.ranking import MAX_SCREENED, Filter, Lists, top_k
from recbole_guesr.serving.guesr_scorer import Cosines, GUESRScorer
from recbole_guesr.serving.ids import IdMap, Ids, IdsByQuery, as_texts, listing, named_histories, whole_number
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.rules import Rules
from recbole_guesr.serving.search import Scorer, Search, rank_exactly

if TYPE_CHECKING:
    from recbole_guesr.evidence.stored import Reranker

# Below this many scores, screening saves less time than loading numba takes.
FEWEST_SCREENED = 1 << 27
QUERIES_PER_BLOCK = 256
COLUMNS = ["query", "rank", "item_id", "score"]

Moment = str | date | np.datetime64 | float


class Recommender:
    """What `load` returns. Lists are DataFrames of query, rank (from 1), item_id and score.

    Attributes:
        user_ids, item_ids: the ids that the model knows, as text.
        exclude_seen: whether lists hide seen items unless a call says otherwise, as in the model's training.
        settings: the settings that it was trained with.
    """

    def __init__(self, file: ModelFile, scorer: Scorer, approximate: Search | None = None) -> None:
        self.user_ids, self.item_ids = list(file.user_ids), list(file.item_ids)
        self.exclude_seen: bool = file.section["exclude_seen"]
        self.settings: dict[str, Any] = deepcopy(file.settings)
        self._file, self._scorer, self._approximate = file, scorer, approximate
        self._users, self._items = IdMap("user", file.user_ids), IdMap("item", file.item_ids)
        self._everyone = Queries.known(file.histories, file.times)
        self._filtered_out = Queries.known(file.filtered_out)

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
    ) -> pd.DataFrame:
        """The top k items for known users, or for new histories.

        Args:
            users: one id or several, each scored from their whole history. An unknown user is an error.
            k: the length of each list. It is shorter where too few items remain.
            history: in place of `users`, the items of someone new, oldest first. A list, dict or Series of
                histories is a batch, named by its positions or labels. It has just happened. An unknown
                item is skipped, and a history with no other gets what is popular now, each with a warning.
            at: when the lists are asked for, as a date, a datetime or a number in the data's own unit. The
                default is the end of the data, and an earlier time is an error. Only evidence uses it.
            exclude_seen: whether to hide the items that a query has had. By default, as in training.
            allow: the only items to recommend. A dict or a Series of lists gives a query its own, and
                leaves the queries that it does not name unconfined.
            exclude: the items never to recommend, given in the same ways.
        """
        if (users is None) == (history is None):
            raise UserError("Give either users or history. recommend_all covers every user.")
        if users is None:
            names, queries = self._new_queries(history)
        else:
            names = as_texts(users, "users")
            queries = self._everyone[self._users.required(names, " For a new user, give their history.")]
        labels = set(names) if users is None else self._users
        hide = self.exclude_seen if exclude_seen is None else exclude_seen
        rules, k = Rules(self._items, labels, hide, allow, exclude), whole_number("k", k)
        return joined(
            self._tables(self._search(queries, rules, k), names, self._asked(queries, at), rules, k)
        )

    def recommend_all(
        self,
        k: int = 10,
        *,
        at: Moment | None = None,
        exclude_seen: bool | None = None,
        allow: Ids | IdsByQuery | None = None,
        exclude: Ids | IdsByQuery | None = None,
    ) -> Iterator[pd.DataFrame]:
        """The lists of every known user, a few hundred users to a DataFrame.

        `k`, `at`, `exclude_seen`, `allow` and `exclude` are as in `recommend`.
        """
        hide = self.exclude_seen if exclude_seen is None else exclude_seen
        rules, k = Rules(self._items, self._users, hide, allow, exclude), whole_number("k", k)
        queries = replace(self._everyone, users=self._everyone.users[1:], offsets=self._everyone.offsets[1:])
        queries = self._asked(queries, at)
        return self._tables(self._search(queries, rules, k), self._file.user_ids, queries, rules, k)

    def similar_items(
        self,
        items: Ids,
        k: int = 10,
        *,
        allow: Ids | IdsByQuery | None = None,
        exclude: Ids | IdsByQuery | None = None,
    ) -> pd.DataFrame:
        """The k other items of highest cosine with each of `items`. An unknown item is an error.

        `k`, `allow` and `exclude` are as in `recommend`.
        """
        names, rules = as_texts(items, "items"), Rules(self._items, self._items, True, allow, exclude)
        queries = Queries.new(list(self._items.required(names)[:, None]))
        search = partial(rank_exactly, self._similarities, len(self._items.texts))
        return joined(self._tables(search, names, queries, rules, whole_number("k", k)))

    def graph_neighbours(self, items: Ids, k: int = 10) -> pd.DataFrame:
        """The `k` strongest edges of each of `items` in GUESR's item graph, with their weights as scores.

        The file holds as many for an item as the setting `graph_neighbours` says.
        """
        names = as_texts(items, "items")
        numbers = self._items.required(names)
        numbers[numbers > self._file.n_with_rows] = 0  # which has no edges either
        ends, weights = (self._stored(key, "graph")[numbers] for key in ("neighbours", "neighbour_weights"))
        scores, places = top_k(weights.masked_fill(weights <= 0, -torch.inf), whole_number("k", k))
        return self._table(names, Lists(scores, ends.gather(1, places)))

    def item_vectors(self) -> pd.DataFrame:
        """A copy of the vectors that items are scored with: a row for each item, indexed by its id."""
        if not isinstance(self._scorer, Cosines):
            raise UserError(f"This {self._file.settings['model']} file holds no item vectors.")
        return pd.DataFrame(self._scorer.item_vectors[1:].numpy(), self._item_index(None), copy=True)

    def item_buckets(self) -> pd.Series:
        """The number of each item's bucket in the saved epoch, indexed by the item's id."""
        buckets = self._stored("buckets", "buckets").numpy()
        return pd.Series(buckets, self._item_index(len(buckets)), name="bucket", copy=True)

    def _item_index(self, count: int | None) -> pd.Index:
        return pd.Index(self._file.item_ids[:count], name="item_id")

    def _stored(self, key: str, what: str) -> Tensor:
        stored = self._file.model.get(key)
        if stored is None or not stored.numel():
            raise UserError(f"This {self._file.settings['model']} file holds no {what}.")
        return stored

    def _new_queries(self, history: Any) -> tuple[list[str], Queries]:
        texts = named_histories(history)
        histories = [self._items.known(items) for items in texts.values()]
        if self._file.reranker:  # it has counted no row of the items that it hides
            blank = self._file.reranker.hidden.items
            histories = [items[:0] if blank[items].all() else items for items in histories]
        self._items.warn_of_unknown(chain(*texts.values()), "a history")
        if empty := [name for name, known in zip(texts, histories, strict=True) if not len(known)]:
            which = "The history" if len(texts) == 1 else f"History {listing(empty)}"
            warnings.warn(f"{which} has no known item, so it gets what is popular now.", stacklevel=3)
        return list(texts), Queries.new(histories)

    def _asked(self, queries: Queries, at: Moment | None) -> Queries:
        times = self._file.times
        if times is None:
            if at is not None:
                raise UserError("at needs the rows' times, which this file does not hold. Train it again.")
            return queries
        moment = self._end if at is None else read_time("at", at, unit_of(times))
        if not self._end <= moment <= sys.float_info.max:
            end = show_time(self._end, unit_of(times))
            raise UserError(
                f"at={at}: it should be {end} or later, since the model has seen the rows until then."
            )
        return replace(queries, at=np.full(len(queries), moment, np.float64))

    @cached_property
    def _end(self) -> float:
        assert self._file.times is not None
        return end_of(self._file.times)

    @cached_property
    def _reranker(self) -> "Reranker | None":
        """Under `future` and with no refit, the file's rows go on after those that were counted."""
        stored = self._file.reranker
        return (
            stored.moved_to(self._end, self._file.n_with_rows) if stored and stored.counts.visits else stored
        )

    @cached_property
    def _popular(self) -> Tensor:
        """The scores for a history with no item. -> [1, items]."""
        if self._reranker:
            nothing = np.zeros((1, len(self._items.texts)), np.float32)
            return self._reranker.scores(Queries.new([np.empty(0, np.int64)]), nothing)
        with warnings.catch_warnings():  # importing scipy adds filters
            from recbole_guesr.evidence.baselines import recent_popularity  # imports numba

        return torch.from_numpy(recent_popularity(self._file.rows(), len(self._file.item_ids)))[None]

    def _popular_scores(self, queries: Queries) -> Tensor:
        return self._popular.repeat(len(queries), 1)

    def _similarities(self, queries: Queries) -> Tensor:
        cosines = self._scorer.similarities(queries)
        if self._file.reranker:
            cosines[:, self._file.reranker.hidden.items] = -torch.inf
        return cosines

    def _search(self, queries: Queries, rules: Rules, k: int) -> Search:
        """The quickest way to this call's lists. An index's cells may hold none of a few allowed items."""
        n_items = len(self._items.texts)
        if self._reranker:
            from recbole_guesr.serving.reranking import Reranking  # imports numba

            return Reranking(self._scorer, self._reranker.hiding_seen(rules.exclude_seen)).best
        if isinstance(self._scorer, GUESRScorer) and rules.allowed is None and not rules.allowed_for:
            if self._approximate:
                return self._approximate
            if k <= MAX_SCREENED and len(queries) * n_items >= FEWEST_SCREENED:
                return self._scorer.screened
        return partial(rank_exactly, self._scorer.scores, n_items)

    def _tables(
        self, search: Search, names: list[str], queries: Queries, rules: Rules, k: int
    ) -> Iterator[pd.DataFrame]:
        """The one place where blocks of queries become lists."""
        for start in range(0, len(queries), QUERIES_PER_BLOCK):
            labels = names[start : start + QUERIES_PER_BLOCK]
            block = queries[start + np.arange(len(labels))]
            seen = [block, self._filtered_out[block.users]] if len(self._filtered_out.items) else [block]
            own = rules.filter(labels, seen)
            yield self._table(labels, self._lists(search, block, own, min(k, len(self._file.item_ids))))

    def _lists(self, search: Search, block: Queries, rules: Filter, k: int) -> Lists:
        has_items = np.diff(block.offsets) > 0
        if has_items.all():
            return search(block, rules, k)
        lists = rank_exactly(self._popular_scores, len(self._items.texts), block, rules, k)
        if len(rows := np.flatnonzero(has_items)):
            lists.scores[rows], lists.items[rows] = search(block[rows], rules[rows], k)
        return lists

    def _table(self, labels: list[str], lists: Lists) -> pd.DataFrame:
        rows, places = np.nonzero((lists.scores > -torch.inf).numpy())
        items, scores = lists.items.numpy()[rows, places], lists.scores.numpy()[rows, places]
        columns = (np.array(labels, dtype=object)[rows], places + 1, self._items.texts[items], scores)
        return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), copy=False)


def joined(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    tables = list(blocks) or [pd.DataFrame(columns=COLUMNS)]
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
