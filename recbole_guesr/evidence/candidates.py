"""The few items that the ranker looks at: the union of each source's best."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import ONE, ZERO, kernel
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.past import LATEST, Past, recent_items
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.evidence.sparse import ALL_BITS, GROUP_SIZE, Sparse, entries, largest, largest_of_many

CANDIDATES, QUERIES_AT_ONCE = 160, 64
# The most places for own items, linked items, look-alikes and popular items. The network fills the rest.
PLACES = (64, 40, 12, 16)
_LOWEST, _HIGHEST = np.float32(-8), np.float32(100)
# Some models write a huge number in place of infinity.
_MASK = 1e15


class Hidden(NamedTuple):
    """What a query may not be given: its history's items if `seen`, and the `items` marked True, [items]."""

    seen: bool
    items: NDArray


@dataclass(frozen=True)
class Candidates:
    """Each query's `items`, padded with 0, and the `network`'s input for each. Both [n, `CANDIDATES`].

    That input is a standard score among the items with rows, so a model's scale does not matter.
    """

    items: NDArray
    network: NDArray

    def __getitem__(self, rows: NDArray | slice) -> "Candidates":
        return Candidates(self.items[rows], self.network[rows])


def finite(base: NDArray) -> NDArray:
    """A model's scores as float32, with its row's lowest in place of each that is missing. [n, items]."""
    base = np.ascontiguousarray(base, np.float32)
    if _largest_size(base.view(np.int32).ravel()) < _MASK:
        return base
    known = np.abs(base) < _MASK
    lowest = base.min(axis=1, where=known, initial=np.inf, keepdims=True)
    return np.where(known, base, np.nan_to_num(lowest, posinf=0))


def choose(counts: Counts, queries: Queries, base: NDArray | Shortlist, hidden: Hidden) -> Candidates:
    """For histories that are not empty. `base` is the network's scores [n, items], or its shortlist."""
    past, free = counts.past(queries), np.append(False, ~hidden.items[1:])
    items = np.zeros((len(queries), CANDIDATES), np.int64)
    _choose_by_counts(counts.links, counts.alike, counts.by_demand, past, hidden.seen, free, items)
    if isinstance(base, Shortlist):
        mean, spread = base.moments(counts.sample)
        _fill_from_lists(np.ascontiguousarray(base.best), past, hidden.seen, free, items)
        scores = base.scores(items)
    else:
        counted = (counts.rows > 0).astype(np.float32)
        scores, mean, spread = _fill_by_scores(finite(base), counted, past, hidden.seen, free, items)
    return Candidates(items, ((scores - mean[:, None]) / spread[:, None]).clip(_LOWEST, _HIGHEST))


def ranker_inputs(counts: Counts, queries: Queries, candidates: Candidates) -> NDArray:
    """-> [n, inputs, `CANDIDATES`]."""
    counted = counts.inputs(queries, counts.past(queries), candidates.items)
    return np.concatenate([candidates.network[:, None], *counted], axis=1)


@kernel
def _largest_size(bits: NDArray) -> np.float32:
    """Of float32 values. Without their signs they are in the order of their bits, and NaN comes last."""
    most = np.int32(0)
    for place in range(len(bits)):
        most = max(most, np.int32(bits[place] & np.int32(ALL_BITS)))
    return np.int32(most).view(np.float32)


@kernel
def _choose_by_counts(
    links: Sparse,
    alike: Sparse,
    by_demand: NDArray,
    past: Past,
    hide_seen: bool,
    allowed: NDArray,
    candidates: NDArray,
) -> None:
    """Fill the `PLACES` of `candidates`. An item is `free` until it is hidden or chosen."""
    sums, met = np.zeros(len(allowed), np.float32), np.empty(len(allowed) + 1, np.int64)
    values, free = np.empty(len(allowed), np.float32), allowed.copy()
    for query, chosen in enumerate(candidates):
        count, n_met = _reserve(past, query, hide_seen, chosen, free), 0
        if not hide_seen:
            for row in range(past.offsets[query + 1] - 1, past.offsets[query] - 1, -1):
                n_met = _add(past.items[row], 1 / np.sqrt(1 + past.steps[row]), sums, met, n_met)
        count = _take(sums, met[:n_met], values, free, PLACES[0], chosen, count)
        for source, (offsets, columns, strengths) in enumerate((links, alike)):
            n_met = 0
            for back, item in enumerate(recent_items(past, query)):
                weight = past.weights[query, back, LATEST] + past.weights[query, back, -1]
                for entry in entries(offsets, item):
                    n_met = _add(np.uint32(columns[entry]), weight * strengths[entry, 0], sums, met, n_met)
            count = _take(sums, met[:n_met], values, free, PLACES[1 + source], chosen, count)
        _take_in_order(by_demand, free, chosen[: count + PLACES[3]], count)
        _release(past, query, chosen, free, allowed)


@kernel
def _fill_from_lists(
    best: NDArray, past: Past, hide_seen: bool, allowed: NDArray, candidates: NDArray
) -> None:
    """Give the places that are left to the first free items of each query's `best`."""
    free = allowed.copy()
    for query, chosen in enumerate(candidates):
        _take_in_order(best[query], free, chosen, _reserve(past, query, hide_seen, chosen, free))
        _release(past, query, chosen, free, allowed)


@kernel
def _fill_by_scores(
    base: NDArray, counted: NDArray, past: Past, hide_seen: bool, allowed: NDArray, candidates: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Give the places that are left to the free items with the highest scores.

    -> the candidates' scores, and each row's mean and standard deviation over the `counted` items.
    """
    free, size, scores = allowed.copy(), counted.sum(), np.empty(candidates.shape, np.float32)
    means, spreads = np.empty(len(base), np.float32), np.empty(len(base), np.float32)
    heights = np.zeros(-(-len(free) // GROUP_SIZE) * GROUP_SIZE, np.float32)
    for query, chosen in enumerate(candidates):
        row, count = base[query], _reserve(past, query, hide_seen, chosen, free)
        means[query], spreads[query] = _moments(row, counted, size)
        low, least = means[query] + (_LOWEST - 1) * spreads[query], spreads[query]
        for item in range(len(free)):
            height = row[item] - low
            heights[item] = (height if height > least else least) * np.float32(free[item])
        _take_in_order(largest_of_many(heights, len(chosen) - count), free, chosen, count)
        _release(past, query, chosen, free, allowed)
        for slot, item in enumerate(chosen):
            scores[query, slot] = row[item]
    return scores, means, spreads


@kernel
def _moments(row: NDArray, counted: NDArray, size: np.float32) -> tuple[np.float32, np.float32]:
    mean = squares = ZERO
    for item in range(len(row)):
        mean += counted[item] * row[item]
    mean /= size
    for item in range(len(row)):
        squares += counted[item] * (row[item] - mean) * (row[item] - mean)
    return mean, np.sqrt(squares / size) if squares else ONE


@kernel
def _reserve(past: Past, query: int, hide_seen: bool, chosen: NDArray, free: NDArray) -> int:
    """Take a query's candidates, and its history if that is hidden, out of the `free`. -> their number."""
    count = 0
    for item in chosen:
        free[item] = False
        count += item > 0
    if hide_seen:
        for row in entries(past.offsets, query):
            free[past.items[row]] = False
    return count


@kernel
def _release(past: Past, query: int, chosen: NDArray, free: NDArray, allowed: NDArray) -> None:
    for item in chosen:
        free[item] = allowed[item]
    for row in entries(past.offsets, query):
        free[past.items[row]] = allowed[past.items[row]]


@kernel
def _take_in_order(items: NDArray, free: NDArray, chosen: NDArray, count: int) -> int:
    """Choose the first free items until `chosen` is full. -> the new `count`."""
    for item in items:
        if count == len(chosen):
            break
        if free[item]:
            chosen[count], free[item] = item, False
            count += 1
    return count


@kernel
def _add(item: int, value: float, sums: NDArray, met: NDArray, n_met: int) -> int:
    """Add a value above 0 to an item's sum, and list the item in `met` the first time. -> the new `n_met`."""
    met[np.uint64(n_met)] = item
    n_met += sums[item] == 0
    sums[item] += value
    return n_met


@kernel
def _take(
    sums: NDArray, met: NDArray, values: NDArray, free: NDArray, places: int, chosen: NDArray, count: int
) -> int:
    """Choose the free items of `met` with the largest sums, and clear the sums. -> the new `count`."""
    for place, item in enumerate(met):
        values[place], sums[item] = sums[item] * free[item], 0
    for place in largest(values[: len(met)], places):
        chosen[count], free[met[place]] = met[place], False
        count += 1
    return count
