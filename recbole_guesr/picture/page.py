"""From a model file to its page. Unless users are asked for, the page holds no user's id or history."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.cells import terminal_safe
from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.pages.templates import fill
from recbole_guesr.picture import importance, item_map
from recbole_guesr.picture.results import read_results
from recbole_guesr.serving.asking import Asking
from recbole_guesr.serving.descriptions import Descriptions
from recbole_guesr.serving.guesr_scorer import Cosines
from recbole_guesr.serving.ids import IdMap, shown
from recbole_guesr.serving.recommender import Recommender

MOST_BUCKETS, EXAMPLES, HISTORY, K, LONGEST_TEXT = 32, 3, 3, 6, 200


class Example(NamedTuple):
    """`user` is None for someone made up. `latest` names the last of the history's `length` items."""

    user: str | None
    length: int
    latest: list[str]
    listed: list[tuple[str, str]]


def render(model: Recommender, path: Path, users: list[str]) -> str:
    """`path` is the model's file. The example lists are those of `users` or, with none, of made-up people."""
    return _Picture(model).render(path, users)


class _Picture:
    def __init__(self, model: Recommender) -> None:
        self._model, self._lister, self._file = model, model.lister, model.lister.file
        self._user_ids = IdMap("user", self._file.user_ids)
        self._item_ids = IdMap("item", self._file.item_ids)
        self._titles = Descriptions(self._file).titles
        self._everyone = Queries.known(self._file.histories, self._file.times)

    def render(self, path: Path, users: list[str]) -> str:
        file, items = self._file, self._items()
        examples = self._of_users(users) if users else self._made_up(items)
        try:
            results, missing = read_results(path.with_suffix(".json"), file.settings), ""
        except UserError as error:
            results, missing = None, str(error)
        return fill(
            Path(__file__).with_name("page.html"),
            {"text": _text, "count": "{:,}".format},
            settings=file.settings,
            sizes={"users": len(file.user_ids), "items": len(file.item_ids), "rows": len(file.trained)},
            results=results,
            missing=missing,
            **self._importance(),
            **self._map(items),
            examples=examples,
        )

    def _items(self) -> pd.DataFrame:
        """The items of the map. One that came with an update has no bucket."""
        rows = np.bincount(self._file.histories.items, minlength=self._lister.n_items)
        buckets = np.full(len(rows), item_map.NO_BUCKET)
        with suppress(UserError):
            known = self._model.item_buckets()
            buckets[1 : len(known) + 1] = known
        items = item_map.choose_items(rows, buckets)
        return items.assign(title=self._names(items.index))

    def _importance(self) -> dict[str, Any]:
        reranker = self._lister.reranker(self._model.exclude_seen)
        if not reranker:
            return {"shares": {}}
        everyone = Asking(self._lister, self._user_ids, self._item_ids).everyone(None)
        queries = importance.sample_users(everyone)
        shares = importance.changed_shares(self._lister.scorer, reranker, queries)
        return {"shares": shares, "sampled": len(queries), "top": importance.TOP}

    def _map(self, items: pd.DataFrame) -> dict[str, Any]:
        scorer = self._lister.scorer
        if not isinstance(scorer, Cosines) or len(items) < item_map.FEWEST_ITEMS:
            return {"dots": []}
        bucketed = items[items["bucket"] != item_map.NO_BUCKET].groupby("bucket", sort=False)["title"]
        return {
            "dots": item_map.draw(items, scorer.item_vectors.numpy()[items.index]),
            "size": (item_map.WIDTH, item_map.HEIGHT),
            "buckets": {bucket: titles.tolist()[:3] for bucket, titles in list(bucketed)[:MOST_BUCKETS]},
        }

    def _made_up(self, items: pd.DataFrame) -> list[Example]:
        """Each has had the most popular items of one bucket, and the last nothing."""
        groups = [each.index.to_numpy() for _, each in items.groupby("bucket", sort=False)]
        histories = [each[:HISTORY] for each in groups] if len(groups) > 1 else list(groups[0][:, None])
        return [self._example(None, each) for each in (*histories[:EXAMPLES], groups[0][:0])]

    def _of_users(self, users: list[str]) -> list[Example]:
        histories = self._everyone[self._user_ids.required(users)]
        return list(map(self._example, users, np.split(histories.items, histories.offsets[1:-1])))

    def _example(self, user: str | None, history: NDArray) -> Example:
        ids = None if user else [self._file.item_ids[item - 1] for item in history]
        table = self._model.recommend(user, K, history=ids, explain=True, warn=lambda _: None)
        names = self._names(self._item_ids.numbers(list(map(shown, table["item_id"].tolist()))))
        listed = list(zip(names, map(_text, table["because"]), strict=True))
        return Example(user, len(history), self._names(history[-HISTORY:]), listed)

    def _names(self, items: Any) -> list[str]:
        return [_text(self._titles[item] or f"item {self._file.item_ids[item - 1]}") for item in items]


def _text(value: Any) -> str:
    """Of a bounded length, and with no character that would reorder the text around it."""
    text = " ".join(str(value).split())
    return terminal_safe(text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 1] + "…")
