"""`losses.sampled_softmax`: the loss and its gradients together, in blocks that fit the cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import ONE, ZERO, kernel
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import (
    LANES,
    add_to,
    exp,
    filled,
    inlined,
    larger,
    load,
    peak,
    store,
    total,
    within,
)
from recbole_guesr.sequence.negatives import run_length
from recbole_guesr.sequence.scoring import block_rows

# Far below any score, and finite, so that a target with no negative left has a loss of zero.
EXCLUDED_SCORE = -1e4


@by_hand
def fused_softmax(
    queries: Tensor, targets: Tensor, pools: Tensor, weights: Tensor, excluded: Tensor, corrections: Tensor
) -> Steps:
    """Takes the tensors of `losses`, with at most `LANES` positives for a query."""
    (count, n, size), (n_pools, pool_size) = queries.shape, corrections.shape
    run = run_length(n, n_pools)
    rows = queries.new_empty(n_pools * run, count, size)
    rows[:n], rows[n:] = queries.transpose(0, 1), 0
    row_grad, target_grad = torch.empty_like(rows), torch.zeros_like(targets, dtype=torch.float32)
    tensors = rows, targets.contiguous(), weights.T.contiguous(), excluded, corrections, row_grad, target_grad
    arrays, loss, pool_grad = matrices(*tensors), 0.0, torch.zeros_like(pools, dtype=torch.float32)
    for first, stop in _blocks(n_pools, run, pool_size):
        own_pools = slice(first // run, -(-stop // run))
        by_pool = len(pools[own_pools]), -1, size
        own = rows[first:stop].view(by_pool)
        products = own.bmm(pools[own_pools].mT)
        loss += _to_gradients(*matrices(products), run, first, min(stop, n), *arrays)
        row_grad[first:stop].view(by_pool).baddbmm_(products, pools[own_pools])
        pool_grad[own_pools] += products.mT.bmm(own)
    grad = yield torch.tensor(loss)
    yield row_grad[:n].mul_(grad).transpose(0, 1), target_grad.mul_(grad), pool_grad.mul_(grad)


def _blocks(n_pools: int, run: int, pool_size: int) -> Iterator[tuple[int, int]]:
    """The first query and the stop of each block: some whole runs, or a part of one."""
    most = block_rows(pool_size, torch.device("cpu"))
    step = run * max(1, most // run)
    for start in range(0, n_pools * run, step):
        stop = min(start + step, n_pools * run)
        for first in range(start, stop, most):
            yield first, min(first + most, stop)


@inlined
def attended(products: NDArray, line: int, at: int, slopes: NDArray) -> Any:
    """Lanes of one query's scores (Eq. 6), from its `products` with items, a line for each interest.

    `slopes` [interests, items] gets the scores' derivatives. Two gaps above 40, far beyond any trained
    score, would get equal attention.
    """
    added, totals = filled(0), filled(1)
    for interest in range(1, len(slopes)):
        gap = load(products, line + interest, at)
        odds = exp(gap)
        store(slopes, interest, at, odds)
        added, totals = added + odds * gap, totals + odds
    share = 1 / totals
    added *= share
    store(slopes, 0, at, filled(1))
    for interest in range(1, len(slopes)):
        gap = load(products, line + interest, at)
        store(slopes, interest, at, load(slopes, interest, at) * share * (1 + gap - added))
    return load(products, line, at) + added


@inlined
def dot(first: NDArray, row: int, second: NDArray, other: int) -> np.float32:
    """The product of a row of each matrix."""
    sums = filled(0)
    for at in range(0, first.shape[1], LANES):
        sums += load(first, row, at) * load(second, other, at)
    return total(sums)


@kernel
def _to_gradients(
    products: NDArray,
    run: int,
    start: int,
    stop: int,
    queries: NDArray,
    targets: NDArray,
    weights: NDArray,
    excluded: NDArray,
    corrections: NDArray,
    query_grad: NDArray,
    target_grad: NDArray,
) -> float:
    """The loss of one block. Overwrites its `products` with their gradients, and writes the positives'."""
    (n, count), size, loss = weights.shape, products.shape[1], 0.0
    interests = len(queries) // (len(corrections) * run)
    scores, slopes = np.empty((1, size), np.float32), np.empty((interests, size), np.float32)
    positives, pulls = np.zeros((interests, LANES), np.float32), np.zeros((interests, LANES), np.float32)
    for row in range(start, stop):
        line, highest, sums = (row - start) * interests, filled(2 * EXCLUDED_SCORE), filled(0)
        pool = row // run
        for interest in range(interests):
            for ahead in range(count):
                positives[interest, ahead] = dot(
                    queries, row * interests + interest, targets, _wrap(row + ahead, n)
                )
        for at in range(0, size, LANES):
            score = attended(products, line, at, slopes) + load(corrections, pool, at)
            score = within(
                score + load(excluded, row, at) * EXCLUDED_SCORE, 0, size - 1 - at, 2 * EXCLUDED_SCORE
            )
            store(scores, 0, at, score)
            highest = larger(highest, score)
        top = peak(highest)
        for at in range(0, size, LANES):
            odds = within(exp(load(scores, 0, at) - top), 0, size - 1 - at, 0)
            store(scores, 0, at, odds)
            sums += odds
        store(positives, 0, 0, top + np.log(total(sums)) - attended(positives, 0, 0, pulls))
        for ahead in range(count):
            margin = positives[0, ahead]
            loss += weights[row, ahead] * (max(margin, ZERO) + np.log(ONE + np.exp(-abs(margin))))
        pull = load(weights, row, 0) / (1 + exp(0 - load(positives, 0, 0)))
        share = total(pull) / total(sums)
        for interest in range(interests):
            own = row * interests + interest
            for at in range(0, size, LANES):
                store(products, line + interest, at, load(scores, 0, at) * share * load(slopes, interest, at))
            store(pulls, interest, 0, load(pulls, interest, 0) * (0 - pull))
            for at in range(0, targets.shape[1], LANES):
                found, query = filled(0), load(queries, own, at)
                for ahead in range(count):
                    target = _wrap(row + ahead, n)
                    found += load(targets, target, at) * pulls[interest, ahead]
                    add_to(target_grad, target, at, query * pulls[interest, ahead])
                store(query_grad, own, at, found)
    return loss


@inlined
def _wrap(index: int, n: int) -> int:
    return index if index < n else index % n
