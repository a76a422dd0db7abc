"""Each listed item's strongest reason, in words.

An item of the history is named only if the score falls when the query is scored again without it, and only
in words that `Facts` finds true. The ranker's inputs say which items are worth that trial, and which kind of
reason comes first.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import reasons as evidence
from recbole_guesr.evidence.candidates import CANDIDATES, finite
from recbole_guesr.evidence.past import RECENT_ROWS
from recbole_guesr.ranking import Lists
from recbole_guesr.serving.descriptions import Descriptions
from recbole_guesr.serving.facts import Facts
from recbole_guesr.serving.lister import Lister

if TYPE_CHECKING:
    from recbole_guesr.evidence.stored import Reranker

HAD, WHOLE, FILLER = "had it before", "fits the history as a whole", "fills the list"
# How many of a history's latest items are tried, with evidence to point at others and without.
LATEST_TRIED, LATEST_TRIED_BLIND = 3, 10
# In the units of a ranker's score, and in standard deviations of a model's own scores.
LEAST_FALL, HIGH = 0.02, 1.5
SCORES_AT_ONCE, QUERIES_AT_ONCE = 1 << 22, 32


class Scores(NamedTuple):
    """The `final` scores, as lists give them, and the model's `own` as standard scores. Both [..., k]."""

    final: NDArray
    own: NDArray


class Reasons:
    def __init__(self, lister: Lister, descriptions: Descriptions) -> None:
        self._lister, self._facts = lister, Facts(lister, descriptions)
        self._at_once = max(1, SCORES_AT_ONCE // lister.n_items)

    def of(self, queries: Queries, lists: Lists, exclude_seen: bool) -> list[str]:
        """A reason for each filled place, list after list."""
        filled = lists.scores.numpy() > -np.inf
        listed, words = lists.items.numpy() * filled, np.empty(filled.shape, object)
        is_empty = np.diff(queries.offsets) == 0
        for row in np.flatnonzero(is_empty):
            words[row] = [self._facts.popular(item) or FILLER for item in listed[row]]
        rest, step = np.flatnonzero(~is_empty & filled.any(axis=1)), min(QUERIES_AT_ONCE, self._at_once)
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            words[rows] = self._explain(self._lister.reranker(exclude_seen), queries[rows], listed[rows])
        return words[filled].tolist()

    def _explain(self, reranker: "Reranker | None", queries: Queries, listed: NDArray) -> list[list[str]]:
        base = self._lister.scorer.scores(queries).numpy()
        scores = _scores(reranker, queries, base, listed)
        histories = np.split(queries.items, queries.offsets[1:-1])
        kinds = _strongest_kinds(reranker, queries, base, listed)
        suspects = _suspects(reranker, histories, listed, kinds)
        owners = np.arange(len(queries)).repeat(list(map(len, suspects)))
        without = self._without(reranker, queries, owners, np.concatenate(suspects), listed)
        words = []
        for row, (history, tried) in enumerate(zip(histories, suspects, strict=True)):
            final, own = (now[row] - then[owners == row] for now, then in zip(scores, without, strict=True))
            unmoved, had = not final.any(), set(history.tolist())
            words.append(
                [
                    self._reason(
                        item,
                        item in had,
                        order,
                        tried,
                        Scores(final[:, place], own[:, place]),
                        scores.own[row, place],
                        unmoved,
                    )
                    for place, (item, order) in enumerate(zip(listed[row].tolist(), kinds[row], strict=True))
                ]
            )
        return words

    def _without(
        self, reranker: "Reranker | None", queries: Queries, owners: NDArray, gone: NDArray, listed: NDArray
    ) -> Scores:
        """The scores of each of `owners`' lists, when its history lacks the item that is `gone`."""
        parts = []
        for start in range(0, len(owners), self._at_once):
            rows = owners[start : start + self._at_once]
            trials = _removed(queries[rows], gone[start : start + self._at_once])
            parts.append(_scores(reranker, trials, self._lister.scorer.scores(trials).numpy(), listed[rows]))
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    def _reason(
        self,
        item: int,
        had: bool,
        kinds: list[str],
        tried: NDArray,
        falls: Scores,
        height: float,
        unmoved: bool,
    ) -> str:
        facts = self._facts
        causes = [int(tried[each]) for each in np.argsort(-falls.final) if falls.final[each] > LEAST_FALL]
        others = [cause for cause in causes if cause != item]
        for_model = np.where(falls.final > LEAST_FALL, falls.own, 0)
        leaned_on = int(tried[for_model.argmax()]) if for_model.max() > LEAST_FALL and height > HIGH else 0
        for kind in kinds:
            words = None
            if kind == "own" or (kind == "network" and leaned_on == item):
                words = HAD if item in causes else None
            elif kind == "trend":
                words = facts.popular(item)
            elif kind == "graph":
                words = _first((facts.often_with, facts.ever_with), item, others, had)
            elif kind == "text":
                words = _first((facts.like,), item, others, had)
            elif kind == "network" and leaned_on:
                words = _first((facts.often_with, facts.like, facts.ever_with), item, [leaned_on], had)
            if words:
                return words
        if leaned_on:
            return f"fits a history with {facts.name(leaned_on)}"
        return (unmoved and facts.popular(item)) or (WHOLE if height > HIGH else FILLER)


def _first(
    claims: tuple[Callable[[int, int, bool], str | None], ...], item: int, others: list[int], had: bool
) -> str | None:
    return next(filter(None, (claim(item, other, had) for other in others[:3] for claim in claims)), None)


def _scores(reranker: "Reranker | None", queries: Queries, base: NDArray, listed: NDArray) -> Scores:
    known = finite(base)
    mean, spread = known[:, 1:].mean(axis=1, keepdims=True), known[:, 1:].std(axis=1, keepdims=True)
    own = np.take_along_axis(known, listed, axis=1)
    final = np.take_along_axis(reranker.scores(queries, base).numpy(), listed, axis=1) if reranker else own
    return Scores(np.where(listed, final, 0), (own - mean) / np.where(spread > 0, spread, 1))


def _strongest_kinds(
    reranker: "Reranker | None", queries: Queries, base: NDArray, listed: NDArray
) -> list[list[list[str]]]:
    """For each place, the kinds of evidence that lift its item, strongest first.

    The candidates lead any list. The model's own score alone orders the items beyond them.
    """
    kinds = [[["network"]] * listed.shape[1] for _ in listed]
    if reranker:
        lifts = evidence.lifts(reranker, queries, base, listed[:, :CANDIDATES])
        table = np.stack(list(lifts.values()), axis=2)
        for row, place in np.argwhere(~np.isnan(table[:, :, 0])).tolist():
            ranked = sorted(zip(table[row, place].tolist(), lifts, strict=True), reverse=True)
            kinds[row][place] = [kind for lift, kind in ranked if lift > 0]
    return kinds


def _suspects(
    reranker: "Reranker | None", histories: list[NDArray], listed: NDArray, kinds: list[list[list[str]]]
) -> list[NDArray]:
    """The items of each history to try without: its latest, and one for each listed item."""
    suspects = []
    for history, items, orders in zip(histories, listed[:, :CANDIDATES], kinds, strict=True):
        had = set(history.tolist())
        recent = np.array(list(dict.fromkeys(history[::-1][:RECENT_ROWS].tolist())))
        tried = recent[: LATEST_TRIED if reranker else LATEST_TRIED_BLIND].tolist()
        pulls = evidence.pulls(reranker, recent, np.tile(items, (len(recent), 1))) if reranker else {}
        for place, item in enumerate(items.tolist()):
            for kind in orders[place]:
                if kind in pulls and (pull := pulls[kind][:, place] * (recent != item)).any():
                    tried.append(recent[pull.argmax()])
                    break
                if kind in ("own", "network") and item in had:
                    tried.append(item)
                    break
        suspects.append(np.unique(tried))
    return suspects


def _removed(queries: Queries, gone: NDArray) -> Queries:
    """Each history without its rows of one item. A model needs some history, so a lone item is swapped."""
    owners = queries.owners()
    kept = queries.items != gone[owners]
    lone = (np.bincount(owners, kept) == 0)[owners]
    items = np.where(lone, np.where(queries.items == 1, 2, 1), queries.items)
    kept |= lone
    offsets = np.append(0, kept.cumsum())[queries.offsets]
    times = None if queries.times is None else queries.times[kept]
    return replace(queries, items=items[kept], offsets=offsets, times=times)
