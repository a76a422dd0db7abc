"""From a call's `users`, `history` and `at` to its queries."""

import sys
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.clock import end_of, read_time, show_time, unit_of
from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.serving.ids import IdMap, as_texts, by_query, check_keys, listing, named_histories
from recbole_guesr.serving.lister import Lister
from recbole_guesr.serving.notices import Notice

Moment = str | date | np.datetime64 | float


class Asking:
    """Each method adds to `notices` what it could not use."""

    def __init__(self, lister: Lister, users: IdMap, items: IdMap) -> None:
        self._lister, self._file, self._users, self._items = lister, lister.file, users, items
        self._everyone = Queries.known(self._file.histories, self._file.times)

    @cached_property
    def end(self) -> float | None:
        """The time of the file's last row, where it holds times."""
        return None if self._file.times is None else end_of(self._file.times)

    def everyone(self, at: Moment | None) -> Queries:
        queries = replace(self._everyone, users=self._everyone.users[1:], offsets=self._everyone.offsets[1:])
        return self._timed(queries, at)

    def known(
        self, users: Any, history: Any, at: Moment | None, notices: list[Notice]
    ) -> tuple[list[str], Queries]:
        """The users' ids and queries. An unknown user is someone new."""
        names = as_texts(users, "users", floats=self._users.floats)
        queries = self._timed(self._everyone[self._users.numbers(names)], at)
        if history is not None:
            sessions = self._sessions(names, history, notices)
            queries = _extended(queries, self._numbered(sessions, notices))
        if unknown := self._users.unknown(names):
            gets = "what is popular now" if history is None else "a list as someone new"
            notices.append(Notice(f"Unknown user {listing(unknown)} gets {gets}.", "unknown_users", unknown))
        return names, queries

    def new(self, history: Any, at: Moment | None, notices: list[Notice]) -> tuple[list[str], Queries]:
        """The histories' names and queries."""
        texts = named_histories(history, self._items.floats)
        queries = Queries.new(self._numbered(list(texts.values()), notices))
        if empty := [*compress(texts, ~self._lister.has_history(queries))]:
            which = "The history" if len(texts) == 1 else f"History {listing(empty)}"
            message = f"{which} has no known item, so it gets what is popular now."
            notices.append(Notice(message, "empty_histories", empty))
        return list(texts), self._timed(queries, at)

    def _sessions(self, names: list[str], history: Any, notices: list[Notice]) -> list[list[str]]:
        if (each := by_query(history, "history", ordered=True, floats=self._items.floats)) is not None:
            check_keys(each, set(names), "history", notices)
            return [each.get(name, []) for name in names]
        sessions = named_histories(history, self._items.floats)
        if sessions == {"history": []}:
            return [[] for _ in names]
        if len(sessions) != len(names):
            raise UserError(
                f"The numbers of users ({len(names):,}) and of histories ({len(sessions):,}) differ. Give "
                "one user, a list of items for each, or a dict from a user to their items."
            )
        return list(sessions.values())

    def _numbered(self, histories: list[list[str]], notices: list[Notice]) -> list[NDArray]:
        self._items.note_unknown(chain(*histories), "a history", notices)
        return [self._items.known(items) for items in histories]

    def _timed(self, queries: Queries, at: Moment | None) -> Queries:
        times, moment = self._file.times, self.end
        if times is None or moment is None:
            if at is not None:
                raise UserError("at needs the rows' times, which this file does not hold. Train it again.")
            return queries
        if at is not None:
            end, moment = moment, read_time("at", at, unit_of(times))
            if not end <= moment <= sys.float_info.max:
                raise UserError(
                    f"at={at}: it should be {show_time(end, unit_of(times))} or later, since the model has "
                    "seen the rows until then."
                )
        return replace(queries, at=np.full(len(queries), moment, np.float64))


def _extended(queries: Queries, sessions: list[NDArray]) -> Queries:
    """The histories with a session after each, at the time of asking."""
    added = Queries.new(sessions)
    owners = added.owners()
    places, times = queries.offsets[1:][owners], None
    if queries.times is not None and queries.at is not None:
        latest = queries.at.copy()  # a row with a stray date may lie after it
        np.maximum.at(latest, queries.owners(), queries.times)
        times = np.insert(queries.times.astype(np.float64), places, latest[owners])
    items = np.insert(queries.items, places, added.items)
    return replace(queries, items=items, offsets=queries.offsets + added.offsets, times=times)
