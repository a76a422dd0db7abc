"""What a user had before, and how often users come back to an item."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel
from recbole_guesr.evidence.past import STEP_DECAY, Past
from recbole_guesr.evidence.sparse import mark

INPUTS = (
    "had",
    "had last",
    "had latest",
    "had lately",
    "had this period",
    "item repeats",
    "user repeats",
    "steps",
    "length",
)
HALF_LIVES = (0.2, 0.8)


def repeat_shares(users: NDArray, items: NDArray, rows: NDArray) -> NDArray:
    """The share of each item's rows that are a user's repeats, drawn towards that of all items."""
    pairs = np.sort(users.astype(np.int64) << 32 | items)
    repeats = np.bincount(pairs[1:][pairs[1:] == pairs[:-1]] & 0xFFFFFFFF, minlength=len(rows))
    return ((repeats + 10 * repeats.sum() / max(len(items), 1)) / (rows + 10)).astype(np.float32)


def own_inputs(repeats: NDArray, past: Past, candidates: NDArray) -> NDArray:
    """[n, candidates] -> [n, `INPUTS`, candidates]."""
    return np.log1p(np.float32(10) * own_sums(repeats, past, candidates))


@kernel
def own_sums(repeats: NDArray, past: Past, candidates: NDArray) -> NDArray:
    """The history's rows of each candidate under five weightings, and four measures of habit."""
    sums = np.zeros((len(candidates), len(INPUTS), candidates.shape[1]), np.float32)
    slots, last_query = np.full(len(repeats), -1, np.int32), np.full(len(repeats), -1, np.int32)
    for query in range(len(candidates)):
        mark(slots, candidates[query], True)
        start, end, again = past.offsets[query], past.offsets[query + 1], 0
        for row in range(start, end):
            item = past.items[row]
            again += last_query[item] == query
            last_query[item], slot = query, slots[item]
            if slot >= 0:
                sums[query, 0, slot] += 1
                sums[query, 1, slot] += past.steps[row] == 0
                sums[query, 2, slot] += STEP_DECAY ** past.steps[row]
                sums[query, 3, slot] += 0.5 ** (past.ages[row] / HALF_LIVES[0])
                sums[query, 4, slot] += 0.5 ** (past.ages[row] / HALF_LIVES[1])
        for slot, item in enumerate(candidates[query]):
            sums[query, 5, slot] = repeats[item]
        if end > start:
            sums[query, 6] = again / (end - start)
            sums[query, 7] = past.steps[start] + 1
            sums[query, 8] = end - start
        mark(slots, candidates[query], False)
    return sums
