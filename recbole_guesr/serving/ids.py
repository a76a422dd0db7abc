"""From a caller's arguments to ids as text, and from those to the model's numbers.

An argument that could be read in two ways is refused, with the call that would settle it.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from recbole_guesr.errors import UserError
from recbole_guesr.serving.notices import Notice

Id = str | int | float | UUID
Ids = Id | Iterable[Id]
IdsByQuery = Mapping[Any, Ids] | pd.Series
Floats = Callable[[float], str] | None
"""How a model spells a float as an id. None where its own ids were no floats, so that a float is refused."""
_NAMED_AT_MOST = 10


def as_texts(ids: Any, where: str, ordered: bool = False, floats: Floats = None) -> list[str]:
    """One id or several, as text: 7 means "7", and never "007". `where` names the argument."""
    if ordered and isinstance(ids, set | frozenset):
        raise UserError(f"{where} is a set, which has no order. Give a list, oldest first.")
    return [each if type(each) is str else _text(each, where, floats) for each in _entries(ids, where)]


def by_query(
    value: Any, where: str, ordered: bool = False, floats: Floats = None
) -> dict[str, list[str]] | None:
    """The ids under each key of a dict, or each label of a Series of lists. None for anything else."""
    if not (isinstance(value, Mapping) or (isinstance(value, pd.Series) and any(map(_is_several, value)))):
        return None
    if counted := [str(key) for key, ids in value.items() if isinstance(ids, Integral)]:
        raise UserError(
            f"{where} has a bare number under {listing(counted)}. Give each query a list of items."
        )
    texts = {shown(key): as_texts(ids, f"{where}[{key!r}]", ordered, floats) for key, ids in value.items()}
    if len(texts) < len(value):
        twice = [key for key, count in Counter(shown(key) for key, _ in value.items()).items() if count > 1]
        raise UserError(f"{where} has the label {listing(twice)} more than once. Give each query one entry.")
    return texts


def named_histories(history: Any, floats: Floats) -> dict[str, list[str]]:
    """One history is named "history", and those of a list by their positions."""
    if (named := by_query(history, "history", ordered=True, floats=floats)) is not None:
        return named
    entries = history if isinstance(history, set | frozenset) else _entries(history, "history")
    if not entries or not all(map(_is_several, entries)) or isinstance(entries, set | frozenset):
        return {"history": as_texts(entries, "history", ordered=True, floats=floats)}
    if getattr(history, "shape", ())[1:] == (1,) and len(entries) > 1:
        raise UserError(
            "history is an array of one column. Give .ravel() for one history, .tolist() for many."
        )
    return {
        str(place): as_texts(each, f"history[{place}]", ordered=True, floats=floats)
        for place, each in enumerate(entries)
    }


def check_keys(keys: Iterable[str], labels: Container[str], name: str, notices: list[Notice]) -> None:
    """An entry for no query is never dropped in silence."""
    keys = list(keys)
    if strays := [key for key in keys if key not in labels]:
        problem = f"The keys of {name} name queries, but there is no query {listing(strays)}."
        if len(strays) == len(keys):
            raise UserError(f"{problem} Give a plain list, or a dict from a query's id or label to its own.")
        notices.append(Notice(problem, "unknown_queries", strays))


def shown(value: Any) -> str:
    """An id or a label as text. A whole float stands for its digits."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (True, False):
        raise UserError(f"{name}={value!r:.60}: it should be True or False, with no quotes.")
    return bool(value)


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise UserError(f"{name}={value!r}: it should be a whole number above 0.")
    return int(value)


def listing(ids: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(ids))
    named, n_more = ", ".join(map(repr, distinct[:_NAMED_AT_MOST])), len(distinct) - _NAMED_AT_MOST
    return f"{named} and {n_more:,} more" if n_more > 0 else named


def _is_several(value: Any) -> bool:
    is_text = isinstance(value, str | bytes | bytearray | memoryview)
    return not is_text and isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def _entries(ids: Any, where: str) -> list[Any]:
    if isinstance(ids, Mapping) or hasattr(ids, "columns"):
        raise UserError(f"{where} is a {type(ids).__name__}. Give the ids alone, as a list or one column.")
    if isinstance(ids, pd.Series) and _is_labelled(ids.index):
        raise UserError(
            f"{where} is a Series of single values under labels, so it is unclear which are the ids. "
            "Give its .tolist(), its .index, or its .to_dict() for one entry a query."
        )
    if not _is_several(ids):
        return [ids]
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)


def _is_labelled(index: pd.Index) -> bool:
    """Unlike a table's row numbers or times. `value_counts` and `groupby` name their index."""
    return len(index) > 0 and index.dtype.kind != "M" and (index.name is not None or index.dtype.kind != "i")


def _text(value: Any, where: str, floats: Floats) -> str:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, str | int | UUID) and not isinstance(value, bool):
        return str(value)
    if floats and isinstance(value, float) and abs(value) <= 2**53:
        return floats(value)
    advice = ""
    if isinstance(value, float):
        advice = " A float may have lost digits, and NaN is a missing value: read the column with dtype=str."
    elif _is_several(value):
        advice = " Give a flat list, or for history, allow and exclude a dict with a list for each query."
    raise UserError(f"{where} holds {value!r:.60}, but an id is text or a whole number.{advice}")


class IdMap:
    """Number n, from 1, stands for `ids[n - 1]`.

    `kind` is "user" or "item", and `dtype` names the type of the DataFrame's column that the ids came from.
    """

    def __init__(self, kind: str, ids: Sequence[str], dtype: str | None = None) -> None:
        self.kind, self.texts = kind, ids
        self._dtype = dtype if dtype and dtype.lower().startswith(("int", "uint", "float", "uuid")) else None
        self.floats: Floats = None
        if "float" in (self._dtype or "").lower():
            self.floats = shown
        elif all(text.endswith(".0") for text in ids):  # the first release kept pandas' spelling
            self.floats = str

    def __contains__(self, text: object) -> bool:
        return text in self.by_text

    def required(self, texts: list[str]) -> np.ndarray:
        if unknown := self.unknown(texts):
            raise UserError(f"Unknown {self.kind} {listing(unknown)}.")
        return self.known(texts)

    def note_unknown(self, texts: Iterable[str], where: str, notices: list[Notice]) -> None:
        if unknown := self.unknown(texts):
            message = f"Skipped unknown {self.kind} {listing(unknown)} in {where}."
            notices.append(Notice(message, f"unknown_{self.kind}s", unknown))

    def known(self, texts: list[str]) -> np.ndarray:
        return np.array([self.by_text[text] for text in texts if text in self.by_text], np.int64)

    def numbers(self, texts: list[str]) -> np.ndarray:
        """With 0 for an unknown id."""
        return np.array([self.by_text.get(text, 0) for text in texts], np.int64)

    def unknown(self, texts: Iterable[str]) -> list[str]:
        return [text for text in texts if text not in self.by_text]

    def typed(self, texts: Sequence[str]) -> Any:
        """An array of ids in their column's type. Where one does not fit it, the array is of objects."""
        if self._dtype is None:
            return np.array(texts, dtype=object)
        if self._dtype == "uuid":
            return np.array(list(map(_as_uuid, texts)), dtype=object)
        values = list(map(_as_number, texts))
        if not any(isinstance(value, str) for value in values):
            with suppress(OverflowError, TypeError, ValueError):
                is_numpys = self._dtype.isalnum() and self._dtype.islower()
                array = np.array(values, self._dtype) if is_numpys else pd.array(values, self._dtype)
                if array.tolist() == values:
                    return array
        return np.array(values, dtype=object)

    @cached_property
    def ids(self) -> Any:
        """All of them, `typed`. Number n stands at n - 1."""
        return self.typed(self.texts)

    @cached_property
    def by_text(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts, start=1)}


def _as_number(text: str) -> Id:
    """The number that is written exactly so, or else the text."""
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if shown(number := kind(text)) == text and math.isfinite(number):
                return number
    return text


def _as_uuid(text: str) -> Id:
    """The UUID that is written exactly so, or else the text."""
    with suppress(ValueError):
        if str(uuid := UUID(text)) == text:
            return uuid
    return text
