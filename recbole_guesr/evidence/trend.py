"""How much each item was in demand at a given time. Times are in periods, and the counted rows end at 0."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel
from recbole_guesr.data.clock import end_of, has_clock
from recbole_guesr.evidence.sparse import Sparse

INPUTS = ("demand now", "demand lately", "demand this period", "age")
HALF_LIVES = (0.02, 0.1, 0.5)
N_LIVES, LATELY = len(HALF_LIVES), 1


def period_of(users: NDArray, times: NDArray) -> float:
    """The data's time scale: the age of its typical row. inf with no clock."""
    if not has_clock(users, times):
        return np.inf
    end = end_of(times)
    return float(np.median(end - times[times < end], overwrite_input=True))


def lateness(users: NDArray, items: NDArray, rows: NDArray) -> NDArray:
    """How late in the histories each item's rows stand, from -5 to 5: a trend that needs no clock."""
    lengths = np.bincount(users)
    places = (np.arange(len(users)) - (lengths.cumsum() - lengths)[users] + 0.5) / lengths[users] - 0.5
    return (10 * np.bincount(items, places, len(rows)) / (rows + 3)).astype(np.float32)


def count_demand(items: NDArray, periods: NDArray, size: int) -> Sparse:
    """Each item's rows in time order: their times, and the decayed counts up to each, [rows, half-lives]."""
    offsets = np.append(0, np.bincount(items, minlength=size).cumsum())
    times = periods[np.lexsort((periods, items))]
    return Sparse(offsets, times, _running_counts(offsets, times))


@kernel
def _running_counts(offsets: NDArray, times: NDArray) -> NDArray:
    counts = np.ones((len(times), N_LIVES), np.float32)
    for item in range(len(offsets) - 1):
        for life in range(N_LIVES):
            count = 1.0
            for row in range(offsets[item] + 1, offsets[item + 1]):
                count = 1 + count * np.exp2((times[row - 1] - times[row]) / HALF_LIVES[life])
                counts[row, life] = count
    return counts


def demand_at(demand: Sparse, at: NDArray, candidates: NDArray) -> NDArray:
    """The decayed counts of the rows up to `at` [n], and the time since the first. -> [n, 4, candidates].

    After the last counted row, demand is taken to stay as it was.
    """
    found, waits = _last_rows(demand, np.minimum(at, 0), candidates)
    found[:, :N_LIVES] *= np.exp2(-np.minimum(waits[:, None] / np.array(HALF_LIVES, np.float32)[:, None], 60))
    return found


@kernel
def _last_rows(demand: Sparse, at: NDArray, candidates: NDArray) -> tuple[NDArray, NDArray]:
    offsets, times, counts = demand
    found = np.zeros((len(at), N_LIVES + 1, candidates.shape[1]), np.float32)
    waits = np.zeros(candidates.shape, np.float32)
    for query in range(len(at)):
        for slot, item in enumerate(candidates[query]):
            first, row = offsets[item], offsets[item + 1] - 1
            if row < first or times[first] > at[query]:
                continue
            if times[row] > at[query]:
                row = first + np.searchsorted(times[first:row], at[query], side="right") - 1
            for life in range(N_LIVES):
                found[query, life, slot] = counts[row, life]
            found[query, N_LIVES, slot] = at[query] - times[first]
            waits[query, slot] = at[query] - times[row]
    return found, waits


def trend_inputs(demand: Sparse, at: NDArray, candidates: NDArray) -> NDArray:
    """[n], [n, candidates] -> [n, `INPUTS`, candidates]."""
    return np.log1p(np.float32(10) * demand_at(demand, at, candidates))
