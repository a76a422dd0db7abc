"""Each listed item's strongest reason, in words.

An item of the history is named only if the score falls when the query is scored again without it, and only
in words that `Facts` finds true. The ranker's inputs say which items are worth that trial, and which kind of
reason comes first.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import reasons as evidence
from recbole_guesr.evidence.candidates import CANDIDATES, finite
from recbole_guesr.evidence.past import RECENT_ROWS
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.serving.descriptions import Descriptions
from recbole_guesr.serving.facts import Facts
from recbole_guesr.serving.lister import Lister
from recbole_guesr.serving.reranking import by_allowed_items

HAD, WHOLE, FILLER = "had it before", "fits the history as a whole", "is among the best that remain"
BY_POPULARITY = "is chosen by popularity"
# How many of a history's latest items are tried, with evidence to point at others and without.
LATEST_TRIED, LATEST_TRIED_BLIND = 3, 10
# In the units of a ranker's score, and in standard deviations of a model's own scores.
LEAST_FALL, HIGH = 0.02, 1.0
# An item of the history that matters less than this share of popularity's lift is never named in its place.
SHARE_OF_TREND = 0.15
SCORES_AT_ONCE, QUERIES_AT_ONCE, WORDED_AT_MOST = 1 << 22, 32, 3

Claim = Callable[[int, int, bool], str | None]
Lifts = dict[str, float]
"""How much each kind of evidence lifts a listed item, strongest first, without those that do not."""


class Trial(NamedTuple):
    """What was learned of one listed item.

    Attributes:
        had: whether it is in the history.
        high: whether the model's own score for it stands out.
        falls: how far its score falls without an item of the history, for those that matter, furthest first.
        leaned_on: the one of those that the model's own score needs most, or 0.
    """

    item: int
    had: bool
    high: bool
    lifts: Lifts
    falls: dict[int, float]
    leaned_on: int


class Reasons:
    def __init__(self, lister: Lister, descriptions: Descriptions) -> None:
        self._lister, self._facts = lister, Facts(lister.file, descriptions)
        self._at_once = max(1, SCORES_AT_ONCE // lister.n_items)

    def of(self, queries: Queries, lists: Lists, rules: Filter, exclude_seen: bool) -> list[str]:
        """A reason for each filled place, list after list."""
        filled = lists.scores.numpy() > -np.inf
        listed, words = lists.items.numpy() * filled, np.empty(filled.shape, object)
        by_popularity = ~self._lister.has_history(queries) | self._same_for_all
        for row in np.flatnonzero(by_popularity):
            words[row] = [self._facts.popular(item) or BY_POPULARITY for item in listed[row]]
        rest = np.flatnonzero(~by_popularity & filled.any(axis=1))
        for rows, reranker in self._blocks(rest, rules, exclude_seen):
            for row, each in zip(rows, self._trials(reranker, queries[rows], listed[rows]), strict=True):
                words[row, : len(each)] = [_reason(self._facts, trial) for trial in each]
        return words[filled].tolist()

    def _blocks(
        self, rows: NDArray, rules: Filter, exclude_seen: bool
    ) -> Iterator[tuple[NDArray, Reranker | None]]:
        """A few of the `rows` at a time, with the ranker that made their lists."""
        whole, step = self._lister.reranker(exclude_seen), min(QUERIES_AT_ONCE, self._at_once)
        groups = by_allowed_items(whole, rules[rows], len(rows)) if whole else [(np.arange(len(rows)), None)]
        for places, reranker in groups:
            for start in range(0, len(places), step):
                yield rows[places[start : start + step]], reranker

    @cached_property
    def _same_for_all(self) -> bool:
        """Whether two unlike histories get the same scores, as from a model that counts popularity."""
        file = self._lister.file
        if file.reranker:
            return False
        commonest = np.bincount(file.histories.items[file.trained]).argmax()
        one, other = self._lister.scorer.scores(
            Queries.new([np.array([commonest]), _another(commonest)[None]])
        )
        return one.allclose(other, rtol=1e-5, atol=0)  # a mean over neighbours rounds

    def _trials(self, reranker: Reranker | None, queries: Queries, listed: NDArray) -> Iterator[list[Trial]]:
        """`listed` [n, k] has 0 in the places left empty."""
        base = self._lister.scorer.scores(queries).numpy()
        scores, lifts = _scores(reranker, queries, base, listed), _lifts(reranker, queries, base, listed)
        histories = np.split(queries.items, queries.offsets[1:-1])
        suspects = [_suspects(reranker, *each) for each in zip(histories, listed, lifts, strict=True)]
        owners = np.arange(len(queries)).repeat(list(map(len, suspects)))
        all_falls = scores[:, owners] - self._without(
            reranker, queries, owners, np.concatenate(suspects), listed
        )
        if not reranker:  # a model's own scores may be in any unit
            all_falls[0] /= _spread(finite(base))[owners]
        for row, tried in enumerate(suspects):
            (final, own), had = all_falls[:, owners == row], set(histories[row].tolist())
            own[final <= LEAST_FALL] = 0
            leaned_on = np.where(own.max(axis=0) > LEAST_FALL, np.take(tried, own.argmax(axis=0)), 0).tolist()
            trials = []
            for place, item in enumerate(listed[row][listed[row] > 0].tolist()):
                ranked = sorted(zip(final[:, place].tolist(), tried, strict=True), reverse=True)
                falls = {other: fall for fall, other in ranked if fall > LEAST_FALL}
                high = scores[1, row, place] > HIGH
                trials.append(Trial(item, item in had, high, lifts[row][place], falls, leaned_on[place]))
            yield trials

    def _without(
        self, reranker: Reranker | None, queries: Queries, owners: NDArray, gone: NDArray, listed: NDArray
    ) -> NDArray:
        """The `_scores` of each of `owners`' lists, when its history lacks the item that is `gone`."""
        parts = []
        for start in range(0, len(owners), self._at_once):
            rows = owners[start : start + self._at_once]
            rest = _removed(queries[rows], gone[start : start + self._at_once])
            parts.append(_scores(reranker, rest, self._lister.scorer.scores(rest).numpy(), listed[rows]))
        return np.concatenate(parts, axis=1)


def _reason(facts: Facts, trial: Trial) -> str:
    """To be named in place of popularity, an item of the history must make up its lead over the rest.

    Lifts are measured from the query's other candidates, most of which the history brought. So one kind of
    evidence against popularity would understate the history.
    """
    item, lifts = trial.item, trial.lifts
    popular = facts.popular(item) if "trend" in lifts else None
    others = [other for other in trial.falls if other != item][:WORDED_AT_MOST]
    leaned_on = trial.leaned_on if trial.high else 0
    claims: dict[str, tuple[list[int], list[Claim]]] = {
        "graph": (others, [facts.often_with, facts.ever_with]),
        "text": (others, [facts.like]),
        "network": ([leaned_on] if leaned_on else [], [facts.often_with, facts.like, facts.ever_with]),
    }
    trend = lifts.get("trend", 0) if popular else 0
    bar = max(trend - sum(lift for kind, lift in lifts.items() if kind != "trend"), SHARE_OF_TREND * trend)
    for kind in lifts:
        if (kind == "own" or (kind == "network" and leaned_on == item)) and trial.falls.get(item, 0) > bar:
            return HAD
        for other, claim in product(*claims.get(kind, ([], []))):
            if trial.falls[other] > bar and (words := claim(item, other, trial.had)):
                return words
    if popular:
        return popular
    if leaned_on:
        return f"fits a history with {facts.name(leaned_on)}"
    return WHOLE if trial.high or lifts.keys() & {"graph", "text"} else FILLER


def _scores(reranker: Reranker | None, queries: Queries, base: NDArray, listed: NDArray) -> NDArray:
    """The listed items' scores as lists give them, and the model's own as standard scores. -> [2, n, k]."""
    known = finite(base)
    own = np.take_along_axis(known, listed, axis=1)
    final = np.take_along_axis(reranker.scores(queries, base).numpy(), listed, axis=1) if reranker else own
    return np.where(listed, [final, (own - known[:, 1:].mean(axis=1, keepdims=True)) / _spread(known)], 0)


def _spread(scores: NDArray) -> NDArray:
    spread = scores[:, 1:].std(axis=1, keepdims=True)
    return np.where(spread > 0, spread, 1)


def _lifts(reranker: Reranker | None, queries: Queries, base: NDArray, listed: NDArray) -> list[list[Lifts]]:
    """The ranker's candidates lead any list. The model's own score alone orders the items beyond them."""
    lifts = [[{"network": 1.0}] * listed.shape[1] for _ in listed]
    if reranker:
        by_kind = evidence.lifts(reranker, queries, base, listed[:, :CANDIDATES])
        table = np.stack(list(by_kind.values()), axis=2)
        for row, place in np.argwhere(~np.isnan(table[:, :, 0])).tolist():
            ranked = sorted(zip(table[row, place].tolist(), by_kind, strict=True), reverse=True)
            lifts[row][place] = {kind: lift for lift, kind in ranked if lift > 0}
    return lifts


def _suspects(reranker: Reranker | None, history: NDArray, listed: NDArray, lifts: list[Lifts]) -> list[int]:
    """The items of a history to try without: its latest, and one for each of the leading listed items."""
    had, listed = set(history.tolist()), listed[:CANDIDATES]
    recent = np.array(list(dict.fromkeys(history[::-1][:RECENT_ROWS].tolist())))
    tried = recent[: LATEST_TRIED if reranker else LATEST_TRIED_BLIND].tolist()
    pulls = evidence.pulls(reranker, recent, np.tile(listed, (len(recent), 1))) if reranker else {}
    for place, item in enumerate(listed.tolist()):
        for kind in lifts[place]:
            if kind in pulls and (pull := pulls[kind][:, place] * (recent != item)).any():
                tried.append(int(recent[pull.argmax()]))
                break
            if kind in ("own", "network") and item in had:
                tried.append(item)
                break
    return sorted(set(tried))


def _removed(queries: Queries, gone: NDArray) -> Queries:
    """Each history without its rows of one item. A model needs some history, so a lone item is swapped."""
    owners = queries.owners()
    kept = queries.items != gone[owners]
    lone = (np.bincount(owners, kept) == 0)[owners]
    items = np.where(lone, _another(queries.items), queries.items)
    kept |= lone
    offsets = np.append(0, kept.cumsum())[queries.offsets]
    times = None if queries.times is None else queries.times[kept]
    return replace(queries, items=items[kept], offsets=offsets, times=times)


def _another(items: NDArray | np.integer) -> NDArray:
    return np.where(items == 1, 2, 1)
