"""Sparse rows, and the choice of a few best entries, in the form that the kernels share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled import kernel

GROUP_SIZE = 16
ALL_BITS = 2**31 - 1


class Sparse(NamedTuple):
    """Row r has `values[offsets[r] : offsets[r + 1]]` in the same stretch of `columns`."""

    offsets: NDArray
    columns: NDArray
    values: NDArray


@kernel
def entries(offsets: NDArray, row: int) -> range:
    """The places of a row's entries. Unsigned numbers spare each use a test for counting from the end."""
    return range(np.uint64(offsets[row]), np.uint64(offsets[row + 1]))


@kernel
def largest(values: NDArray, count: int) -> NDArray:
    """The places of the `count` largest values above 0, in no order. Among equals the first are taken.

    The bar that they pass is found by halving, because counting vectorises and sorting does not. `values` are
    float32, which above 0 are in the order of their bits.
    """
    bits = values.view(np.int32)
    low, high = 0, ALL_BITS if _count_above(bits, 0) > count else 0
    while high - low > 1:
        middle = (low + high) // 2
        above = _count_above(bits, middle)
        low, high = middle if above >= count else low, middle if above <= count else high
    places, found = np.empty(count, np.int64), 0
    equals = count - _count_above(bits, high)
    for place in range(len(bits)):
        if bits[place] > low and (bits[place] > high or equals > 0):
            equals -= bits[place] <= high
            places[found] = place
            found += 1
    return places[:found]


@kernel
def largest_of_many(values: NDArray, count: int) -> NDArray:
    """`largest`, which need only look at the `count` groups with the largest maxima.

    The number of `values` is a multiple of `GROUP_SIZE`.
    """
    groups = values.reshape(GROUP_SIZE, -1)
    maxima = np.zeros(groups.shape[1], np.float32)
    for line in range(GROUP_SIZE):
        for group in range(len(maxima)):
            maxima[group] = groups[line, group] if groups[line, group] > maxima[group] else maxima[group]
    best = largest(maxima, count)
    members = np.empty((GROUP_SIZE, len(best)), np.float32)
    for line in range(GROUP_SIZE):
        for place in range(len(best)):
            members[line, place] = groups[line, np.uint64(best[place])]
    places = largest(members.ravel(), count)
    for slot, place in enumerate(places):
        places[slot] = place // len(best) * len(maxima) + best[place % len(best)]
    return places


@kernel
def _count_above(bits: NDArray, bar: int) -> np.int32:
    count = np.int32(0)
    for place in range(len(bits)):
        count = np.int32(count + np.int32(bits[place] > np.int32(bar)))
    return count


@kernel
def mark(slots: NDArray, candidates: NDArray, on: bool) -> None:
    """Note each candidate's place in `slots` [items], or put back the -1 that stands for no candidate."""
    for slot, item in enumerate(candidates):
        slots[item] = slot if on and item else -1
