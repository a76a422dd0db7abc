"""The few items that the ranker looks at: the union of each source's best."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import ZERO, kernel
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.evidence.past import LATEST, Past, recent_items
from recbole_guesr.evidence.shortlist import Shortlist
from recbole_guesr.evidence.sparse import GROUP_SIZE, Sparse, entries, largest, largest_of_many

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


def finite(base: NDArray) -> NDArray:
    """A model's scores as float32, with its row's lowest in place of each that is missing. [n, items]."""
    base = np.ascontiguousarray(base, np.float32)
    if -_MASK < base.min(initial=0) <= base.max(initial=0) < _MASK:
        return base
    known = np.abs(base) < _MASK
    lowest = base.min(axis=1, where=known, initial=np.inf, keepdims=True)
    return np.where(known, base, np.nan_to_num(lowest, posinf=0))


def candidates_and_inputs(
    counts: Counts, queries: Queries, base: NDArray | Shortlist, hidden: Hidden
) -> tuple[NDArray, NDArray]:
    """For histories that are not empty. -> [n, `CANDIDATES`], padded with 0, and [n, inputs, `CANDIDATES`].

    The network's input is its standard score among the items with rows, so a model's scale does not matter.
    """
    past, free = counts.past(queries), np.append(False, ~hidden.items[1:])
    candidates = np.zeros((len(queries), CANDIDATES), np.int64)
    choose = partial(
        _choose, counts.links, counts.alike, counts.by_demand, past, hidden.seen, free, candidates
    )
    if isinstance(base, Shortlist):
        mean, spread = base.moments(counts.sample)
        choose(np.ascontiguousarray(base.best), np.empty((len(queries), 0), np.float32), mean, spread)
        scores = base.scores(candidates)
    else:
        base = finite(base)
        mean, spread = _moments(base, (counts.rows > 0).astype(np.float32))
        choose(np.empty((len(queries), 0), np.int64), base, mean, spread)
        scores = np.take_along_axis(base, candidates, axis=1)
    network = ((scores - mean[:, None]) / spread[:, None]).clip(_LOWEST, _HIGHEST)
    return candidates, np.concatenate([network[:, None], *counts.inputs(queries, past, candidates)], axis=1)


@kernel
def _moments(base: NDArray, counted: NDArray) -> NDArray:
    """Each row's mean and standard deviation over the `counted` items. -> [2, n]."""
    moments, size = np.empty((2, len(base)), np.float32), counted.sum()
    for query in range(len(base)):
        row, mean, squares = base[query], ZERO, ZERO
        for item in range(len(row)):
            mean += counted[item] * row[item]
        mean /= size
        for item in range(len(row)):
            squares += counted[item] * (row[item] - mean) * (row[item] - mean)
        moments[0, query], moments[1, query] = mean, np.sqrt(squares / size) if squares else 1
    return moments


@kernel
def _choose(
    links: Sparse,
    alike: Sparse,
    by_demand: NDArray,
    past: Past,
    hide_seen: bool,
    free: NDArray,
    candidates: NDArray,
    best: NDArray,
    base: NDArray,
    mean: NDArray,
    spread: NDArray,
) -> None:
    """Fill `candidates`. An item is `free` until it is hidden or chosen.

    The network's places go by its `best` items or by its scores, `base`. The other of these has no columns.
    """
    sums, met = np.zeros(len(free), np.float32), np.empty(len(free) + 1, np.int64)
    values, allowed = np.empty(len(free), np.float32), free.copy()
    heights = np.zeros(-(-base.shape[1] // GROUP_SIZE) * GROUP_SIZE, np.float32)
    for query, chosen in enumerate(candidates):
        start, end = past.offsets[query], past.offsets[query + 1]
        count = n_met = 0
        for row in range(end - 1, start - 1, -1):
            if hide_seen:
                free[past.items[row]] = False
            else:
                n_met = _add(past.items[row], 1 / np.sqrt(1 + past.steps[row]), sums, met, n_met)
        count = _take(sums, met[:n_met], values, free, PLACES[0], chosen, count)
        for source, (offsets, columns, strengths) in enumerate((links, alike)):
            n_met = 0
            for back, item in enumerate(recent_items(past, query)):
                weight = past.weights[query, back, LATEST] + past.weights[query, back, -1]
                for entry in entries(offsets, item):
                    n_met = _add(np.uint32(columns[entry]), weight * strengths[entry, 0], sums, met, n_met)
            count = _take(sums, met[:n_met], values, free, PLACES[1 + source], chosen, count)
        count = _take_in_order(by_demand, free, chosen[: count + PLACES[3]], count)
        count = _take_in_order(best[query], free, chosen, count)
        if base.shape[1]:
            row, low, least = base[query], mean[query] + (_LOWEST - 1) * spread[query], spread[query]
            for item in range(len(free)):
                height = row[item] - low
                heights[item] = (height if height > least else least) * np.float32(free[item])
            _take_in_order(largest_of_many(heights, len(chosen) - count), free, chosen, count)
        for item in np.append(chosen, past.items[start:end]):
            free[item] = allowed[item]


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
