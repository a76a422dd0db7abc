"""From a caller's arguments to ids as text, and from those to the model's numbers.

An argument that could be read in two ways is refused, with the call that would settle it.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from recbole_guesr.errors import UserError

Id = str | int
Ids = Id | Iterable[Id]
IdsByQuery = Mapping[Any, Ids] | pd.Series
_NAMED_AT_MOST = 10


def as_texts(ids: Any, where: str, ordered: bool = False) -> list[str]:
    """One id or several, as text: 7 means "7", and never "007". `where` names the argument."""
    if ordered and isinstance(ids, set | frozenset):
        raise UserError(f"{where} is a set, which has no order. Give a list, oldest first.")
    return [each if type(each) is str else _text(each, where) for each in _entries(ids, where)]


def by_query(value: Any, where: str, ordered: bool = False) -> dict[str, list[str]] | None:
    """The ids under each key of a dict, or each label of a Series of lists. None for anything else."""
    if not (isinstance(value, Mapping) or (isinstance(value, pd.Series) and any(map(_is_several, value)))):
        return None
    if counted := [str(key) for key, ids in value.items() if isinstance(ids, Integral)]:
        raise UserError(
            f"{where} has a bare number under {listing(counted)}. Give each query a list of items."
        )
    texts = {str(key): as_texts(ids, f"{where}[{key!r}]", ordered) for key, ids in value.items()}
    if len(texts) < len(value):
        twice = [key for key, count in Counter(str(key) for key, _ in value.items()).items() if count > 1]
        raise UserError(f"{where} has the label {listing(twice)} more than once. Give each query one entry.")
    return texts


def named_histories(history: Any) -> dict[str, list[str]]:
    """One history is named "history", and those of a list by their positions."""
    if (named := by_query(history, "history", ordered=True)) is not None:
        return named
    entries = history if isinstance(history, set | frozenset) else _entries(history, "history")
    if not entries or not all(map(_is_several, entries)) or isinstance(entries, set | frozenset):
        return {"history": as_texts(entries, "history", ordered=True)}
    if getattr(history, "shape", ())[1:] == (1,) and len(entries) > 1:
        raise UserError(
            "history is an array of one column. Give .ravel() for one history, .tolist() for many."
        )
    return {
        str(place): as_texts(each, f"history[{place}]", ordered=True) for place, each in enumerate(entries)
    }


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise UserError(f"{name}={value!r}: it should be a whole number above 0.")
    return int(value)


def listing(ids: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(ids))
    more = f" and {len(distinct) - _NAMED_AT_MOST:,} more" * (len(distinct) > _NAMED_AT_MOST)
    return ", ".join(map(repr, distinct[:_NAMED_AT_MOST])) + more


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


def _text(value: Any, where: str) -> str:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, str | int | UUID) and not isinstance(value, bool):
        return str(value)
    advice = ""
    if isinstance(value, float):
        advice = " A float may have lost digits, and NaN is a missing value: read the column with dtype=str."
    elif _is_several(value):
        advice = " Give a flat list, or for history, allow and exclude a dict with a list for each query."
    raise UserError(f"{where} holds {value!r:.60}, but an id is text or a whole number.{advice}")


class IdMap:
    """Number n, from 1, stands for `ids[n - 1]`. `kind` is "user" or "item"."""

    def __init__(self, kind: str, ids: Sequence[str]) -> None:
        self.kind, self.texts = kind, np.array(["", *ids], dtype=object)

    def __contains__(self, text: object) -> bool:
        return text in self._numbers

    def required(self, texts: list[str], advice: str = "") -> np.ndarray:
        if unknown := self._unknown(texts):
            raise UserError(f"Unknown {self.kind} {listing(unknown)}.{advice}")
        return self.known(texts)

    def warn_of_unknown(self, texts: Iterable[str], where: str) -> None:
        if unknown := self._unknown(texts):
            warnings.warn(f"Skipped unknown {self.kind} {listing(unknown)} in {where}.", stacklevel=4)

    def known(self, texts: list[str]) -> np.ndarray:
        return np.array([self._numbers[text] for text in texts if text in self._numbers], np.int64)

    def _unknown(self, texts: Iterable[str]) -> list[str]:
        return [text for text in texts if text not in self._numbers]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts[1:], start=1)}
