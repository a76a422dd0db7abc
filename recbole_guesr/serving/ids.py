"""From a user's own ids to the model's numbers, and back."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from recbole_guesr.errors import UserError

Id = str | int
Ids = Id | Iterable[Id]
_NAMED_AT_MOST = 10


def is_one_id(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def as_texts(ids: Ids) -> list[str]:
    """One id or several, as text: 7 means "7", and never "007"."""
    return [str(each) for each in (ids if isinstance(ids, Iterable) and not is_one_id(ids) else [ids])]


def listing(ids: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(ids))
    more = f" and {len(distinct) - _NAMED_AT_MOST:,} more" * (len(distinct) > _NAMED_AT_MOST)
    return ", ".join(map(repr, distinct[:_NAMED_AT_MOST])) + more


class IdMap:
    """Number n, from 1, stands for `ids[n - 1]`. `kind` is "user" or "item"."""

    def __init__(self, kind: str, ids: Sequence[str]) -> None:
        self.kind, self.texts = kind, np.array(["", *ids], dtype=object)

    def required(self, texts: list[str], advice: str = "") -> np.ndarray:
        numbers = self.numbers(texts)
        if not numbers.all():
            raise UserError(f"Unknown {self.kind} {listing(self._unknown(texts))}.{advice}")
        return numbers

    def warn_of_unknown(self, texts: Iterable[str], where: str) -> None:
        if unknown := self._unknown(texts):
            warnings.warn(f"Skipped unknown {self.kind} {listing(unknown)} in {where}.", stacklevel=4)

    def known(self, texts: list[str]) -> np.ndarray:
        numbers = self.numbers(texts)
        return numbers[numbers > 0]

    def numbers(self, texts: list[str]) -> np.ndarray:
        """0 for an unknown id."""
        return np.array([self._numbers.get(text, 0) for text in texts], np.int64)

    def _unknown(self, texts: Iterable[str]) -> list[str]:
        return [text for text in texts if text not in self._numbers]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.texts[1:], start=1)}
