"""`encoder.TransformerLayer`, for training."""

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
    smaller,
    store,
    total,
)
from recbole_guesr.sequence.encoder import TransformerLayer
from recbole_guesr.sequence.kernels.attention import attention
from recbole_guesr.sequence.packing import Segments

NORM_EPSILON = 1e-5


def through_layer(layer: TransformerLayer, states: Tensor, segments: Segments) -> Tensor:
    """As calling the layer. [rows, width, d] -> the same."""
    own = layer.attention
    if own.dropout.rate:
        return layer(states, segments)

    def add_and_norm(
        states: Tensor, inputs: Tensor, linear: torch.nn.Linear, norm: torch.nn.Module
    ) -> Tensor:
        kept = layer.dropout.mask(states)
        return _add_and_norm(states, inputs, linear.weight, linear.bias, norm.weight, norm.bias, kept)

    flat = states.flatten(0, 1).contiguous()
    mixed = attention(flat, own.project.weight, own.project.bias, own.distance_bias, segments.positions)
    flat = add_and_norm(flat, mixed, own.merge, layer.attention_norm)
    inner = _widen(flat, layer.widen.weight, layer.widen.bias)
    return add_and_norm(flat, inner, layer.narrow, layer.output_norm).view_as(states)


@by_hand
def _add_and_norm(
    states: Tensor, inputs: Tensor, weight: Tensor, bias: Tensor, gain: Tensor, shift: Tensor, kept: Tensor
) -> Steps:
    """LayerNorm of `states` plus a linear layer's output times the dropout mask `kept`. -> [n, d]."""
    weight, vectors = weight.to(states.dtype), torch.stack([bias, gain, shift])
    normed, out, scales = inputs @ weight.T, torch.empty_like(states), np.empty(len(states), np.float32)
    _norm(*matrices(states, normed, kept, vectors, out), scales)
    grad = yield out
    state_grad, sums = torch.empty_like(states), torch.zeros_like(vectors)
    _norm_gradients(*matrices(grad, normed, kept, vectors, state_grad, sums), scales)
    yield state_grad, normed @ weight, normed.T @ inputs, *sums.unbind()


@kernel
def _norm(
    states: NDArray, changes: NDArray, kept: NDArray, vectors: NDArray, out: NDArray, scales: NDArray
) -> None:
    """Also overwrite `changes` with the normalised sums, and `scales` with one over their deviations."""
    n, size = states.shape
    line, share = np.empty((1, size), np.float32), np.float32(1 / size)
    for row in range(n):
        sums = squares = filled(0)
        for at in range(0, size, LANES):
            change = (load(changes, row, at) + load(vectors, 0, at)) * load(kept, row, at)
            value = load(states, row, at) + change
            store(line, 0, at, value)
            sums, squares = sums + value, squares + value * value
        mean = total(sums) * share
        scale = np.float32(1) / np.sqrt(abs(total(squares) * share - mean * mean) + np.float32(NORM_EPSILON))
        scales[row] = scale
        for at in range(0, size, LANES):
            value = (load(line, 0, at) - mean) * scale
            store(changes, row, at, value)
            store(out, row, at, value * load(vectors, 1, at) + load(vectors, 2, at))


@kernel
def _norm_gradients(
    grad: NDArray,
    normed: NDArray,
    kept: NDArray,
    vectors: NDArray,
    state_grad: NDArray,
    sums: NDArray,
    scales: NDArray,
) -> None:
    """Overwrite `normed` with the gradient of the changes, and add that of `vectors` to `sums`."""
    n, size = grad.shape
    share = np.float32(1 / size)
    for row in range(n):
        pulls = alongs = filled(0)
        for at in range(0, size, LANES):
            given, value, gain = load(grad, row, at), load(normed, row, at), load(vectors, 1, at)
            add_to(sums, 1, at, given * value)
            add_to(sums, 2, at, given)
            pulls, alongs = pulls + given * gain, alongs + given * value * gain
        pull, along, scale = total(pulls) * share, total(alongs) * share, scales[row]
        for at in range(0, size, LANES):
            found = (
                load(grad, row, at) * load(vectors, 1, at) - pull - load(normed, row, at) * along
            ) * scale
            store(state_grad, row, at, found)
            found *= load(kept, row, at)
            store(normed, row, at, found)
            add_to(sums, 0, at, found)


@by_hand
def _widen(states: Tensor, weight: Tensor, bias: Tensor) -> Steps:
    """A linear layer and GELU. [n, d] -> [n, inner]."""
    weight = weight.to(states.dtype)
    slopes, out = states @ weight.T, states.new_empty(len(states), len(bias))
    _gelu(*matrices(slopes, bias[None], out))
    grad = yield out
    sums = torch.zeros_like(bias)
    _scale_slopes(*matrices(slopes, grad, sums[None]))
    yield slopes @ weight, slopes.T @ states, sums


@kernel
def _gelu(wide: NDArray, bias: NDArray, out: NDArray) -> None:
    """Also overwrite `wide` with the slopes. The normal distribution is a sigmoid of a quintic, to 3e-5."""
    for row in range(len(out)):
        for at in range(0, out.shape[1], LANES):
            value = load(wide, row, at) + load(bias, 0, at)
            near = smaller(larger(value, -6), 6)
            square = near * near
            share = 1 / (1 + exp(near * ((7.03033577e-4 * square - 7.4011292e-2) * square - 1.59501577)))
            steepness = (3 * 7.4011292e-2 - 5 * 7.03033577e-4 * square) * square + 1.59501577
            store(out, row, at, value * share)
            store(wide, row, at, share + near * steepness * share * (1 - share))


@kernel
def _scale_slopes(slopes: NDArray, grad: NDArray, sums: NDArray) -> None:
    for row in range(len(grad)):
        for at in range(0, grad.shape[1], LANES):
            found = load(slopes, row, at) * load(grad, row, at)
            store(slopes, row, at, found)
            add_to(sums, 0, at, found)
