"""The sampled softmax on a CPU: the loss and its gradients together, in blocks that fit the cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recbole_guesr.compiled import ONE, ZERO, exp, kernel, like, memory_of, read
from recbole_guesr.sequence.scoring import block_rows

# Far below any score, and finite, so that a target with no negative left has a loss of zero.
EXCLUDED_SCORE = -1e4


class FusedSoftmax(torch.autograd.Function):
    """Takes the tensors of `losses.sampled_softmax`."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        positive: Tensor,
        weights: Tensor,
        pools: Tensor,
        excluded: Tensor,
        corrections: Tensor,
    ) -> Tensor:
        rows = queries.transpose(0, 1).contiguous()
        row_grad, pool_grad = torch.empty_like(rows), torch.zeros_like(pools, dtype=torch.float32)
        spreads = positive.new_empty(len(rows))
        by_row = [memory_of(each.contiguous()) for each in (positive.T, weights.T, excluded, spreads)]
        for index, block in _blocks(len(rows), *corrections.shape):
            own, pool = rows[block].flatten(0, 1), pools[index]
            products = own @ pool.T
            _to_gradients(
                memory_of(products).reshape(-1, len(queries), len(pool)),
                memory_of(corrections)[index],
                *(each[block] for each in by_row),
            )
            torch.mm(products, pool, out=row_grad[block].flatten(0, 1))
            pool_grad[index].add_(products.T @ own)
        margins = spreads - positive
        ctx.save_for_backward(row_grad.transpose(0, 1), -weights * margins.sigmoid(), pool_grad)
        return (weights * functional.softplus(margins)).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        queries, positive, pools = (grad * grads[0] for grad in ctx.saved_tensors)
        return queries, positive, None, pools, None, None


def _blocks(n: int, n_pools: int, size: int) -> Iterator[tuple[int, slice]]:
    """Each pool's index with each block of its run of the n queries."""
    step = block_rows(size, torch.device("cpu"))
    for index, run in enumerate(np.array_split(np.arange(n), n_pools)):
        for start in run[::step].tolist():
            yield index, slice(start, min(start + step, run[-1] + 1))


@kernel
def _to_gradients(
    products: NDArray,
    correction: NDArray,
    positive: NDArray,
    weights: NDArray,
    excluded: NDArray,
    spreads: NDArray,
) -> None:
    """Overwrite `products` [n, interests, pool] with their gradients, and `spreads` with each logsumexp."""
    n, interests, size = products.shape
    scores = np.empty(size, np.float32)
    slopes, totals = np.empty((interests, size), np.float32), np.empty(size, np.float32)
    for row in range(n):
        attend_row(products, row, scores, slopes, totals)
        # Any number near the largest score will do, and only a maximum of integers is vectorised.
        ceiling = np.int32(EXCLUDED_SCORE)
        for column in range(size):
            score = scores[column] + read(products[row, 0, column]) + correction[column]
            scores[column] = score + np.float32(excluded[row, column]) * np.float32(EXCLUDED_SCORE)
            ceiling = max(ceiling, np.int32(scores[column]))
        peak, total = np.float32(ceiling), ZERO
        for column in range(size):
            scores[column] = exp(scores[column] - peak)
            total += scores[column]
        spreads[row], pull = peak + np.log(total), ZERO
        for ahead in range(positive.shape[1]):
            pull += weights[row, ahead] / (ONE + exp(positive[row, ahead] - spreads[row])) / total
        for interest in range(interests):
            line = products[row, interest]
            for column in range(size):
                line[column] = like(line[column], pull * scores[column] * slopes[interest, column])


@kernel
def attend_row(products: NDArray, row: int, added: NDArray, slopes: NDArray, totals: NDArray) -> None:
    """Fill `added` with `scoring.attend` of one query, and `slopes` with its scores' derivatives.

    Two gaps above 60, far beyond any trained score, would get equal attention.
    """
    size = len(added)
    for column in range(size):
        added[column], totals[column], slopes[0, column] = ZERO, ONE, ONE
    for interest in range(1, len(slopes)):
        for column in range(size):
            gap = read(products[row, interest, column])
            odds = exp(gap)
            slopes[interest, column] = odds
            totals[column] += odds
            added[column] += odds * gap
    for column in range(size):
        totals[column] = ONE / totals[column]
        added[column] *= totals[column]
    for interest in range(1, len(slopes)):
        for column in range(size):
            gap = read(products[row, interest, column])
            slopes[interest, column] *= totals[column] * (ONE + gap - added[column])
