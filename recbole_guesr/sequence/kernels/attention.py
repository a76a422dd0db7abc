"""`encoder.SelfAttention`, and the softmax over each cell's prefix that routing needs too."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import kernel
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import (
    LANES,
    add_to,
    exp,
    filled,
    larger,
    load,
    peak,
    store,
    total,
    within,
)

_LOWEST = -1e30


@by_hand
def attention(
    states: Tensor, weight: Tensor, bias: Tensor, distance_bias: Tensor, positions: Tensor
) -> Steps:
    """All but the layer that merges the heads. [rows * width, d] -> the same."""
    (rows, width), heads, weight = positions.shape, len(distance_bias), weight.to(states.dtype)
    biases, mixed = bias.view(3 * heads, -1), torch.empty_like(states)
    size, by_head = biases.shape[1], mixed.view(-1, biases.shape[1])
    parts = states.new_empty(3, heads * rows, width, size)
    _part(*matrices((states @ weight.T).view(-1, size), biases, parts))
    queries, keys, values = parts.unbind()
    softmax = PrefixSoftmax(positions, distance_bias[:, :width], size**-0.5)
    shares = softmax(queries.bmm(keys.mT))
    _join(*matrices(shares.bmm(values), torch.zeros_like(biases[:heads]), by_head))
    grad = yield mixed
    head_grad, grads = torch.empty_like(values), torch.empty_like(parts)
    _part(*matrices(grad.view(-1, size), torch.zeros_like(biases[:heads]), head_grad))
    torch.bmm(shares.mT, head_grad, out=grads[2])
    logit_grad = softmax.backward(shares, head_grad.bmm(values.mT))
    torch.bmm(logit_grad, keys, out=grads[0])
    torch.bmm(logit_grad.mT, queries, out=grads[1])
    sums, distance_grad = torch.zeros_like(biases), torch.zeros_like(distance_bias)
    _join(*matrices(grads, sums, parts))
    joined, distance_grad[:, :width] = parts.view(len(states), -1), softmax.bias_grad()
    yield joined @ weight, joined.T @ states, sums.flatten(), distance_grad


class PrefixSoftmax:
    """The softmax of `scale` times a cell's logits, plus a `bias` [groups, width] for each distance back."""

    def __init__(self, positions: Tensor, bias: Tensor, scale: float) -> None:
        self.positions, self.scale = positions.contiguous().numpy(), np.float32(scale)
        # Reversed, a cell's biases lie in the order of its logits.
        self.bias = bias.detach().numpy()[:, ::-1].copy()
        self.sums = np.zeros_like(self.bias)

    def __call__(self, logits: Tensor) -> Tensor:
        """In place. [groups * rows, width, width]."""
        _softmax(*matrices(logits), self.positions, self.bias, self.scale)
        return logits

    def backward(self, shares: Tensor, grad: Tensor) -> Tensor:
        """Turn the gradient of a result into that of its logits, in place."""
        _softmax_gradients(*matrices(shares, grad), self.positions, self.sums, self.scale)
        return grad

    def bias_grad(self) -> Tensor:
        return torch.from_numpy(self.sums).flip(1)


@kernel
def _softmax(logits: NDArray, positions: NDArray, bias: NDArray, scale: np.float32) -> None:
    rows, width = positions.shape
    work = np.empty((1, width + LANES), np.float32)
    for block in range(len(bias) * rows):
        group, row = divmod(block, rows)
        for cell in range(width):
            line, first, highest = block * width + cell, cell - positions[row, cell], filled(_LOWEST)
            start = first & -LANES
            for at in range(start, cell + 1, LANES):
                logit = load(logits, line, at) * scale + load(bias, group, width - 1 - cell + at)
                logit = within(logit, first - at, cell - at, _LOWEST)
                store(work, 0, at, logit)
                highest = larger(highest, logit)
            top, sums = peak(highest), filled(0)
            for at in range(start, cell + 1, LANES):
                odds = within(exp(load(work, 0, at) - top), first - at, cell - at, 0)
                store(work, 0, at, odds)
                sums += odds
            share = np.float32(1) / total(sums)
            for at in range(0, width, LANES):
                store(logits, line, at, load(work, 0, at) * share if start <= at <= cell else filled(0))


@kernel
def _softmax_gradients(
    shares: NDArray, grad: NDArray, positions: NDArray, sums: NDArray, scale: np.float32
) -> None:
    rows, width = positions.shape
    for block in range(len(sums) * rows):
        group, row = divmod(block, rows)
        for cell in range(width):
            line, start, means = block * width + cell, (cell - positions[row, cell]) & -LANES, filled(0)
            for at in range(start, cell + 1, LANES):
                means += load(shares, line, at) * load(grad, line, at)
            mean = total(means)
            for at in range(0, width, LANES):
                found = filled(0)
                if start <= at <= cell:
                    found = load(shares, line, at) * (load(grad, line, at) - mean)
                    add_to(sums, group, width - 1 - cell + at, found)
                store(grad, line, at, found * scale)


@kernel
def _part(joined: NDArray, biases: NDArray, parts: NDArray) -> None:
    """[n * groups, size] -> [groups * n, size], adding each group's bias."""
    groups, size = biases.shape
    n = len(joined) // groups
    for row in range(n):
        for group in range(groups):
            for at in range(0, size, LANES):
                store(
                    parts,
                    group * n + row,
                    at,
                    load(joined, row * groups + group, at) + load(biases, group, at),
                )


@kernel
def _join(parts: NDArray, sums: NDArray, joined: NDArray) -> None:
    """[groups * n, size] -> [n * groups, size], adding up each group in `sums`."""
    groups, size = sums.shape
    n = len(joined) // groups
    for row in range(n):
        for group in range(groups):
            for at in range(0, size, LANES):
                value = load(parts, group * n + row, at)
                store(joined, row * groups + group, at, value)
                add_to(sums, group, at, value)
