"""AdamW and a weight average for an embedding table, at the cost of only the rows that a step reads.

A row without a gradient still moves: it decays, and its momentum pushes it on. Those moves are linear, with
factors that all rows share. So a row can wait, and make them in one when it is next needed.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import kernel, memory_of
from recbole_guesr.compiled.lanes import LANES, add_to, filled, inlined, load, prefetch, root, store

# Every row catches up after this many steps, which keeps the table of factors short.
LONGEST_WAIT = 2_048
# A line of factors. With push = first / (root(second) + EPSILON), the steps since that line turn a row's
# weights into DECAY * weights - DRIFT * push, its average into KEPT * average + MEAN_DECAY * weights -
# MEAN_DRIFT * push, and its moments and push into FIRST, SECOND and FADE times themselves.
_DECAY, _KEPT, _FIRST, _SECOND, _FADE, _DRIFT, _MEAN_DECAY, _MEAN_DRIFT, _EPSILON = range(9)
_ROWS_AHEAD = 6
# The weights, their first and second moments, and their average.
Arrays = tuple[NDArray, ...]


class Read(NamedTuple):
    """One call of `LazyTable.sums`, with its result or that result's gradient as `values` [n, d]."""

    members: NDArray
    shares: NDArray
    values: Any


class LazyTable:
    """Stands for `weights` in training, and keeps its state in the AdamW `optimizer` and in `average`.

    Those three are out of date until `catch_up`. They then equal the dense optimiser's, except that a
    waiting row's epsilon shrinks with its second moment.
    """

    def __init__(self, weights: Tensor, average: Tensor, optimizer: torch.optim.Optimizer) -> None:
        (self.settings,), self.state = optimizer.param_groups, optimizer.state[weights]
        if not self.state:
            moments = {name: torch.zeros_like(weights) for name in ("exp_avg", "exp_avg_sq")}
            self.state.update(step=torch.tensor(0.0), **moments)
        self.arrays = tuple(
            map(memory_of, (weights, self.state["exp_avg"], self.state["exp_avg_sq"], average))
        )
        self.steps = int(self.state["step"])
        self.lines = np.zeros(len(weights), np.int16)
        # A step's rows take the first places. The system gives memory to those that are ever used.
        self._places, self._gradients = np.zeros(len(weights), np.int32), np.zeros(weights.shape, np.float32)
        self._own = threading.local()
        self.factors = self._fresh_line()

    def sums(self, members: Tensor, shares: Tensor) -> Tensor:
        """As `weighted_sums`, but as a leaf, which `take_reads` hands over."""
        out = torch.zeros(len(members), self.arrays[0].shape[1])
        read = Read(members.contiguous().numpy(), shares.contiguous().numpy(), out)
        _sum_rows(self.arrays, self.lines, self.factors, read.members, read.shares, out.numpy())
        vars(self._own).setdefault("reads", []).append(read)
        return out.requires_grad_()

    def take_reads(self) -> list[Read]:
        """What this thread has read since it last asked."""
        return vars(self._own).pop("reads", [])

    def step(self, gradients: Sequence[Read], rate: float, spread: Callable[..., Any], parts: int) -> None:
        """One step of AdamW, after which the average moves by `rate`. `spread` maps over threads."""
        self.steps += 1
        first, second = self.settings["betas"]
        size = self.settings["lr"] * (1 - second**self.steps) ** 0.5 / (1 - first**self.steps)
        decay = 1 - self.settings["lr"] * self.settings["weight_decay"]
        numbers = np.array([decay, size, first, second, self._epsilon(self.steps), rate], np.float32)
        is_read = np.zeros(len(self.lines), bool)
        for read in gradients:
            is_read[read.members] = True
        rows = np.flatnonzero(is_read)
        self._places[rows] = np.arange(len(rows))
        # The new line comes before any row names it, so that `catch_up` may follow an interrupted step.
        before, self.factors = self.factors, self._advanced(decay, size, rate)

        def update(start: int, stop: int) -> None:
            sums = self._gradients[start:stop]
            for members, shares, values in gradients:
                _add_gradients(self._places.take(members), shares, values, start, sums)
            _step_rows(self.arrays, self.lines, before, rows[start:stop], sums, numbers)

        edges = [part * len(rows) // parts for part in range(parts + 1)]
        list(spread(update, edges[:-1], edges[1:]))
        if len(self.factors) > LONGEST_WAIT:
            self.catch_up()

    def catch_up(self) -> None:
        """Bring every row up to date."""
        _catch_up_rows(self.arrays, self.lines, self.factors)
        self.lines[:], self.factors = 0, self._fresh_line()
        self.state["step"].fill_(self.steps)

    def _advanced(self, decay: float, size: float, rate: float) -> NDArray:
        """The factors after one more step, with a line for the rows that take it."""
        first, second = self.settings["betas"]
        advanced = np.concatenate([self.factors, self._fresh_line()])
        factors = advanced[:-1].T
        factors[:_DRIFT] *= np.array([decay, 1 - rate, first, second, first / second**0.5])[:, None]
        factors[_DRIFT] = decay * factors[_DRIFT] + size * factors[_FADE]
        factors[_MEAN_DECAY] += rate * (factors[_DECAY] - factors[_MEAN_DECAY])
        factors[_MEAN_DRIFT] += rate * (factors[_DRIFT] - factors[_MEAN_DRIFT])
        return advanced

    def _epsilon(self, step: int) -> float:
        """Adam's, beside the root of a second moment that has no bias correction."""
        return self.settings["eps"] * (1 - self.settings["betas"][1] ** step) ** 0.5

    def _fresh_line(self) -> NDArray:
        return np.array([[1, 1, 1, 1, 1, 0, 0, 0, self._epsilon(self.steps + 1)]])


@inlined
def _push(first: Any, second: Any, epsilon: float) -> Any:
    return first / (root(second) + epsilon)


@inlined
def _caught_up(arrays: Arrays, row: int, at: int, factors: NDArray, line: int) -> tuple[Any, ...]:
    """Lanes of a row of each array, as they would be by now."""
    value, first = load(arrays[0], row, at), load(arrays[1], row, at)
    second, average = load(arrays[2], row, at), load(arrays[3], row, at)
    if line == len(factors) - 1:
        return value, first, second, average
    push = _push(first, second, factors[line, _EPSILON])
    return (
        value * factors[line, _DECAY] - push * factors[line, _DRIFT],
        first * factors[line, _FIRST],
        second * factors[line, _SECOND],
        average * factors[line, _KEPT]
        + value * factors[line, _MEAN_DECAY]
        - push * factors[line, _MEAN_DRIFT],
    )


@inlined
def _store_all(arrays: Arrays, row: int, at: int, lanes: tuple[Any, ...]) -> None:
    store(arrays[0], row, at, lanes[0])
    store(arrays[1], row, at, lanes[1])
    store(arrays[2], row, at, lanes[2])
    store(arrays[3], row, at, lanes[3])


@kernel
def _catch_up_rows(arrays: Arrays, lines: NDArray, factors: NDArray) -> None:
    for row in range(len(lines)):
        for at in range(0, arrays[0].shape[1], LANES):
            _store_all(arrays, row, at, _caught_up(arrays, row, at, factors, lines[row]))
        lines[row] = len(factors) - 1


@kernel
def _sum_rows(
    arrays: Arrays,
    lines: NDArray,
    factors: NDArray,
    members: NDArray,
    shares: NDArray,
    out: NDArray,
) -> None:
    """Writes nothing to the table, so threads can read it together."""
    (n, count), size, now = members.shape, out.shape[1], len(factors) - 1
    weights, first, second, _ = arrays
    ahead = 1 + _ROWS_AHEAD // count
    for index in range(n):
        for place in range(count):
            coming = members[min(index + ahead, n - 1), place]
            for at in range(0, size, LANES):
                prefetch(weights, coming, at)
            if lines[coming] != now:
                for at in range(0, size, LANES):
                    prefetch(first, coming, at)
                    prefetch(second, coming, at)
            row, share = members[index, place], shares[index, place]
            if share and lines[row] == now:
                for at in range(0, size, LANES):
                    add_to(out, index, at, load(weights, row, at) * share)
            elif share:
                line = lines[row]
                decay, drift, epsilon = factors[line, _DECAY], factors[line, _DRIFT], factors[line, _EPSILON]
                for at in range(0, size, LANES):
                    push = _push(load(first, row, at), load(second, row, at), epsilon)
                    add_to(out, index, at, (load(weights, row, at) * decay - push * drift) * share)


@kernel
def _add_gradients(places: NDArray, shares: NDArray, values: NDArray, start: int, gradients: NDArray) -> None:
    """Add a read's part to `gradients`, which are those of the members whose `places` are from `start` on."""
    for index in range(len(places)):
        for member in range(places.shape[1]):
            place, share = places[index, member] - start, shares[index, member]
            coming = places[min(index + 1, len(places) - 1), member] - start
            if 0 <= coming < len(gradients):
                for at in range(0, values.shape[1], LANES):
                    prefetch(gradients, coming, at)
            if share and 0 <= place < len(gradients):
                for at in range(0, values.shape[1], LANES):
                    add_to(gradients, place, at, load(values, index, at) * share)


@kernel
def _step_rows(
    arrays: Arrays, lines: NDArray, factors: NDArray, rows: NDArray, gradients: NDArray, numbers: NDArray
) -> None:
    """Also set the rows' `gradients` back to zero."""
    decay, size, first_kept, second_kept, epsilon, rate = numbers
    weights, firsts, seconds, averages = arrays
    for index, row in enumerate(rows):
        coming = rows[min(index + _ROWS_AHEAD, len(rows) - 1)]
        line, lines[row] = lines[row], len(factors)
        for at in range(0, weights.shape[1], LANES):
            prefetch(weights, coming, at)
            prefetch(firsts, coming, at)
            prefetch(seconds, coming, at)
            prefetch(averages, coming, at)
            grad = load(gradients, index, at)
            store(gradients, index, at, filled(0))
            value, first, second, average = _caught_up(arrays, row, at, factors, line)
            first = first * first_kept + grad * (1 - first_kept)
            second = second * second_kept + grad * grad * (1 - second_kept)
            value = value * decay - _push(first, second, epsilon) * size
            _store_all(arrays, row, at, (value, first, second, average + (value - average) * rate))
