"""What a call could not use, told to the caller without failing the rest of its batch."""

import warnings
from collections.abc import Callable, Iterable


class Notice(UserWarning):
    """A warning that a program can read. Its message names only the first few of its `ids`.

    Attributes:
        kind: "unknown_users", "unknown_items", "unknown_categories", "unknown_queries" for a dict's keys
            that name no query, or "empty_histories" for the histories that have no known item.
        ids: all that it is about, as text, once each.
    """

    def __init__(self, message: str, kind: str = "", ids: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.kind, self.ids = kind, list(dict.fromkeys(ids))


Warn = Callable[[Notice], object]


def report(notices: list[Notice], warn: Warn | None) -> None:
    """Called by a public method, so that a warning points at that method's caller."""
    for notice in notices:
        if warn is None:
            warnings.warn(notice, stacklevel=3)
        else:
            warn(notice)
