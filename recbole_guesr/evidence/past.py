"""How far back each row of a history lies, and the weights with which its latest rows speak for it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel
from recbole_guesr.data.queries import Queries

VIEWS = ("last", "latest", "all")
N_VIEWS, LATEST = len(VIEWS), VIEWS.index("latest")
RECENT_ROWS = 50
STEP_DECAY = 0.7


class Past(NamedTuple):
    """Queries as the kernels read them. A step is a visit or a row, and a period is the data's time scale.

    Attributes:
        items, offsets: the histories.
        steps, ages: how many steps and periods each row lies before its history's last.
        weights: of each history's last `RECENT_ROWS` rows, newest first, [n, RECENT_ROWS, views]. The views
            are the last step, a decay by steps, and equal weights. Each sums to 1.
    """

    items: NDArray
    offsets: NDArray
    steps: NDArray
    ages: NDArray
    weights: NDArray


def step_numbers(times: NDArray, visits: bool) -> NDArray:
    """A number for each row that rises by one at each step of a history."""
    if not visits:
        return np.arange(len(times), dtype=np.int32)
    return np.cumsum(np.diff(times, prepend=times[:1]) != 0, dtype=np.int32)


def look_back(queries: Queries, steps: NDArray, periods: NDArray) -> Past:
    """`steps` and `periods` place each entry of the histories in time."""
    offsets = queries.offsets.astype(np.int64)
    last = offsets[1:][queries.owners()] - 1
    steps, ages = np.subtract(steps[last], steps, dtype=np.int64), periods[last] - periods
    return Past(queries.items.astype(np.int64), offsets, steps, ages, _weights(offsets, steps))


@kernel
def recent_items(past: Past, query: int) -> NDArray:
    """The items that `past.weights[query]` weighs."""
    return past.items[past.offsets[query] : past.offsets[query + 1]][::-1][:RECENT_ROWS]


@kernel
def _weights(offsets: NDArray, steps: NDArray) -> NDArray:
    weights = np.zeros((len(offsets) - 1, RECENT_ROWS, N_VIEWS), np.float32)
    for query in range(len(weights)):
        length = min(offsets[query + 1] - offsets[query], RECENT_ROWS)
        for back in range(length):
            row = offsets[query + 1] - 1 - back
            weights[query, back, 0] = steps[row] == 0
            weights[query, back, 1] = STEP_DECAY ** steps[row]
            weights[query, back, 2] = 1
        for view in range(N_VIEWS):
            total = weights[query, :length, view].sum()
            for back in range(length):
                weights[query, back, view] /= total
    return weights
