"""How often two items stand near each other in a history."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel
from recbole_guesr.evidence.past import N_VIEWS, VIEWS, Past, recent_items
from recbole_guesr.evidence.sparse import Sparse, entries, largest, mark

LINKS = ("near", "after", "before", "together")
N_LINKS = len(LINKS)
INPUTS = tuple(f"{link} {view}" for link in LINKS for view in VIEWS)
WINDOW, DIRECTED_STEPS = 30, 3
MOST_LINKS, FEWEST_LINKS, LINK_BUDGET = 200, 16, 1 << 23
_NEARNESS = np.maximum(np.arange(WINDOW + 1), 1) ** -0.3


def count_links(users: NDArray, items: NDArray, steps: NDArray, periods: NDArray, rows: NDArray) -> Sparse:
    """Each item's strongest links to items within `WINDOW` rows of it, with values [links, `LINKS`].

    Two rows d steps apart add d^-0.3 to `near`, and 1/d to `after` or `before` if d is 1 to 3. They add to
    `together` the more, the less time lies between them. Sums are scaled by (rows + 2)^-1/2 at both ends, so
    they keep their size as the data grows. `rows` is each item's number of rows.
    """
    width = np.clip(max(LINK_BUDGET, len(items)) // np.count_nonzero(rows), FEWEST_LINKS, MOST_LINKS)
    room = np.minimum(2 * WINDOW * rows, width).sum()
    links = Sparse(
        np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32), np.empty((room, N_LINKS), "f4")
    )
    by_item = np.argsort(items, kind="stable").astype(np.int32)
    _count(users, items, steps, periods, by_item, rows, width, links)
    return Sparse(links.offsets, links.columns[: links.offsets[-1]], links.values[: links.offsets[-1]])


@kernel
def _count(
    users: NDArray,
    items: NDArray,
    steps: NDArray,
    periods: NDArray,
    by_item: NDArray,
    rows: NDArray,
    width: int,
    links: Sparse,
) -> None:
    sums, met = np.zeros((len(rows), N_LINKS)), np.empty(len(rows), np.int64)
    scales, strengths = 1 / np.sqrt(rows + 2), np.empty(len(rows), np.float32)
    start = end = 0
    for item in range(len(rows)):
        n_met = 0
        for row in by_item[start : start + rows[item]]:
            for near in range(max(row - WINDOW, 0), min(row + WINDOW + 1, len(items))):
                other, apart = items[near], abs(steps[near] - steps[row])
                if users[near] != users[row] or other == item:
                    continue
                if sums[other, 0] == 0:
                    met[n_met] = other
                    n_met += 1
                sums[other, 0] += _NEARNESS[apart]
                if 0 < apart <= DIRECTED_STEPS:
                    sums[other, 1 if near > row else 2] += 1 / apart
                sums[other, 3] += _NEARNESS[apart] / (1 + 100 * abs(periods[near] - periods[row]))
        for place, other in enumerate(met[:n_met]):
            strengths[place] = (sums[other, 0] + sums[other, 1]) * scales[other]
        for place in largest(strengths[:n_met], width):
            links.columns[end] = other = met[place]
            for link in range(N_LINKS):
                links.values[end, link] = sums[other, link] * scales[item] * scales[other]
            end += 1
        for other in met[:n_met]:
            sums[other] = 0
        start += rows[item]
        links.offsets[item + 1] = end


def graph_inputs(links: Sparse, past: Past, candidates: NDArray) -> NDArray:
    """[n, candidates] -> [n, `INPUTS`, candidates]."""
    return np.log1p(np.float32(300) * link_sums(links, past, candidates))


@kernel
def link_sums(links: Sparse, past: Past, candidates: NDArray) -> NDArray:
    """Each kind of link from a history to a candidate, summed with each view's weights."""
    sums = np.zeros((len(candidates), N_LINKS * N_VIEWS, candidates.shape[1]), np.float32)
    (offsets, columns, values), weights = links, past.weights
    slots = np.full(len(offsets) - 1, -1, np.int32)
    for query in range(len(candidates)):
        mark(slots, candidates[query], True)
        for back, item in enumerate(recent_items(past, query)):
            for entry in entries(offsets, item):
                slot = slots[np.uint32(columns[entry])]
                if slot >= 0:
                    for link in range(N_LINKS):
                        for view in range(N_VIEWS):
                            value = values[entry, link] * weights[query, back, view]
                            sums[query, link * N_VIEWS + view, slot] += value
        mark(slots, candidates[query], False)
    return sums
