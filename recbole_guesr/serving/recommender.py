"""`load`: recommendations from a model file, in the user's own ids."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_guesr.errors import UserError
from recbole_guesr.ranking import MAX_SCREENED, Lists
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.ids import IdMap, Ids, as_texts, is_one_id, listing
from recbole_guesr.serving.model_file import ModelFile, read_model_file
from recbole_guesr.serving.queries import Filter, Queries, rank_exactly

DEFAULT_PROBES = 128
FEWEST_INDEXED = 1_000
# Below this many scores, screening saves less time than loading numba takes.
FEWEST_SCREENED = 1 << 27
QUERIES_PER_BLOCK = 256
COLUMNS = ["query", "rank", "item_id", "score"]

Search = Callable[[Queries, Filter, int], Lists]


class Scorer(Protocol):
    """Both give [n, items]."""

    def scores(self, queries: Queries) -> Tensor: ...

    def similarities(self, queries: Queries) -> Tensor: ...


def load(path: str | Path, *, index: str = "exact", probes: int | None = None) -> "Recommender":
    """Open a .pth of GUESR or a KNN model, on the CPU. It needs no data set, and runs no code from the file.

    `index="approximate"` builds a faiss index of GUESR's items, and searches `probes` of its cells:
    faster on a large catalogue, at the risk of missing items. Raises `UserError` for any other file.
    """
    if index not in ("exact", "approximate"):
        raise UserError(f"index={index!r}: it should be exact or approximate.")
    if probes is not None and index == "exact":
        raise UserError("probes applies to index=approximate only.")
    probes = DEFAULT_PROBES if probes is None else _count("probes", probes)
    try:
        file = read_model_file(Path(path))
        scorer = _scorer(file)
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise UserError(f"{path} is damaged, or not a model file of this release: {error!r:.200}.") from error
    return Recommender(file, scorer, _approximate(scorer, probes) if index == "approximate" else None)


def _scorer(file: ModelFile) -> Scorer:
    if file.model["family"] == "guesr":
        return GUESRScorer(file)
    if file.model["family"] == "knn":
        from recbole_guesr.serving.knn_scorer import KNNScorer  # imports numba

        return KNNScorer(file)
    raise ValueError(f"unknown family {file.model['family']}")


def _approximate(scorer: Scorer, probes: int) -> Search | None:
    if not isinstance(scorer, GUESRScorer):
        raise UserError("Only GUESR has an approximate index. Leave index at exact for a KNN model.")
    if len(scorer.item_vectors) < FEWEST_INDEXED:
        return None
    from recbole_guesr.serving.retrieval import ApproximateIndex  # imports faiss

    return ApproximateIndex(scorer, probes).best


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise UserError(f"{name}={value!r}: it should be a whole number above 0.")
    return int(value)


class Recommender:
    """Every answer is a DataFrame of query, rank (from 1), item_id and score, in the order asked.

    `allow` confines the lists to those items, and `exclude` removes items from them. A list is
    shorter than `k` where too few items remain.
    """

    def __init__(self, file: ModelFile, scorer: Scorer, approximate: Search | None = None) -> None:
        self.user_ids, self.item_ids = file.user_ids, file.item_ids
        self._users, self._items = IdMap("user", file.user_ids), IdMap("item", file.item_ids)
        self._everyone = Queries.known(file.histories)
        self._exact = partial(rank_exactly, scorer.scores, len(file.item_ids) + 1)
        self._similar = partial(rank_exactly, scorer.similarities, len(file.item_ids) + 1)
        self._approximate = approximate
        self._screened = scorer.screened if isinstance(scorer, GUESRScorer) else None

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        history: Ids | Iterable[Ids] | Mapping[Any, Ids] | None = None,
        exclude_seen: bool = True,
        allow: Ids | None = None,
        exclude: Ids | None = None,
    ) -> pd.DataFrame:
        """The top k for known `users`, from their whole histories, or for a new `history`, oldest first.

        A list of histories, or a dict of them, is a batch; its positions or keys name the queries.
        An unknown user is an error. An unknown item in a history is skipped with a warning.
        """
        if (users is None) == (history is None):
            raise UserError("Give either users or history. recommend_all covers every user.")
        rules = self._filter(exclude_seen, allow, exclude)
        if users is None:
            names, queries = self._new_queries(history)
        else:
            names = as_texts(users)
            queries = self._everyone[self._users.required(names, " For a new user, give their history.")]
        k = _count("k", k)
        return _joined(self._tables(self._search(queries, rules, k), names, queries, rules, k))

    def recommend_all(
        self, k: int = 10, *, exclude_seen: bool = True, allow: Ids | None = None, exclude: Ids | None = None
    ) -> Iterator[pd.DataFrame]:
        """`recommend` for every known user, a few hundred users to a DataFrame."""
        rules = self._filter(exclude_seen, allow, exclude)
        queries, k = self._everyone[self._everyone.users[1:]], _count("k", k)
        return self._tables(self._search(queries, rules, k), self.user_ids, queries, rules, k)

    def similar_items(
        self, items: Ids, k: int = 10, *, allow: Ids | None = None, exclude: Ids | None = None
    ) -> pd.DataFrame:
        """The k other items of highest cosine with each of `items`. An unknown item is an error."""
        names, rules = as_texts(items), self._filter(True, allow, exclude)
        queries = Queries.new(list(self._items.required(names)[:, None]))
        return _joined(self._tables(self._similar, names, queries, rules, _count("k", k)))

    def _search(self, queries: Queries, rules: Filter, k: int) -> Search:
        if rules.allowed is not None:  # the index's cells may hold none of a few allowed items
            return self._exact
        screened = k <= MAX_SCREENED and len(queries) * len(self.item_ids) >= FEWEST_SCREENED
        return self._approximate or (self._screened if screened else None) or self._exact

    def _filter(self, exclude_seen: bool, allow: Ids | None, exclude: Ids | None) -> Filter:
        allowed, excluded = (as_texts(() if ids is None else ids) for ids in (allow, exclude))
        self._items.warn_of_unknown(allowed, "allow")
        self._items.warn_of_unknown(excluded, "exclude")
        return Filter(
            exclude_seen,
            excluded=np.append(0, self._items.known(excluded)),
            allowed=None if allow is None else np.unique(self._items.known(allowed)),
        )

    def _new_queries(self, history: Any) -> tuple[list[str], Queries]:
        texts = {str(name): as_texts(items) for name, items in _named_histories(history).items()}
        histories = [self._items.known(items) for items in texts.values()]
        for (name, items), known in zip(texts.items(), histories, strict=True):
            if not len(known):
                which = "The history" if len(texts) == 1 else f"History {name!r}"
                problem = f"has only unknown items: {listing(items)}" if items else "is empty"
                raise UserError(f"{which} {problem}. It needs an item that the model was trained with.")
        self._items.warn_of_unknown(chain(*texts.values()), "a history")
        return list(texts), Queries.new(histories)

    def _tables(
        self, search: Search, names: list[str], queries: Queries, rules: Filter, k: int
    ) -> Iterator[pd.DataFrame]:
        for start in range(0, len(queries), QUERIES_PER_BLOCK):
            labels = np.array(names[start : start + QUERIES_PER_BLOCK], dtype=object)
            lists = search(queries[start + np.arange(len(labels))], rules, min(k, len(self.item_ids)))
            rows, places = np.nonzero((lists.scores > -torch.inf).numpy())
            items, scores = lists.items.numpy()[rows, places], lists.scores.numpy()[rows, places]
            columns = (labels[rows], places + 1, self._items.texts[items], scores)
            yield pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def _named_histories(history: Any) -> Mapping[Any, Ids]:
    if isinstance(history, Mapping):
        return history
    entries = [history] if is_one_id(history) else list(history)
    return {"history": entries} if all(map(is_one_id, entries)) else dict(enumerate(entries))


def _joined(blocks: Iterator[pd.DataFrame]) -> pd.DataFrame:
    tables = list(blocks) or [pd.DataFrame(columns=COLUMNS)]
    return tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
