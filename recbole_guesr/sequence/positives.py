"""The scores of a query's own target, and of the targets after it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import ZERO, kernel, memory_of, read
from recbole_guesr.sequence.scoring import attend, score_pairs


def score_ahead(queries: Tensor, targets: Tensor, count: int) -> Tensor:
    """Query i's score for each target i + k, wrapping round. [interests, n, d], [n, d] -> [count, n]."""
    if not queries.is_cpu:
        return torch.stack([score_pairs(queries, targets.roll(-k, dims=0)) for k in range(count)])
    products = _ProductsAhead.apply(queries.contiguous(), targets.contiguous(), count)
    return products[0] + attend(products[1:])


class _ProductsAhead(torch.autograd.Function):
    """-> [interests, count, n] in float32, with no temporary as large as the queries."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, targets: Tensor, count: int) -> Tensor:
        ctx.save_for_backward(queries, targets)
        return torch.from_numpy(_products(memory_of(queries), memory_of(targets), count))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        found = _gradients(*map(memory_of, (*ctx.saved_tensors, grads[0].contiguous())))
        return *map(torch.from_numpy, found), None


@kernel
def _products(queries: NDArray, targets: NDArray, count: int) -> NDArray:
    interests, n, size = queries.shape
    products = np.empty((interests, count, n), np.float32)
    for row in range(n):
        for ahead in range(count):
            target = np.uint64((row + ahead) % n)
            for interest in range(interests):
                total = ZERO
                for column in range(size):
                    total += read(queries[interest, row, column]) * read(targets[target, column])
                products[interest, ahead, row] = total
    return products


@kernel
def _gradients(queries: NDArray, targets: NDArray, grad: NDArray) -> tuple[NDArray, NDArray]:
    interests, n, size = queries.shape
    query_grad, target_grad = np.zeros(queries.shape, np.float32), np.zeros(targets.shape, np.float32)
    for row in range(n):
        for ahead in range(grad.shape[1]):
            target = np.uint64((row + ahead) % n)
            for interest in range(interests):
                share = grad[interest, ahead, row]
                for column in range(size):
                    query_grad[interest, row, column] += share * read(targets[target, column])
                    target_grad[target, column] += share * read(queries[interest, row, column])
    return query_grad, target_grad
