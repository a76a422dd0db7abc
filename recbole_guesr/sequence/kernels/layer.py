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
    larger,
    load,
    smaller,
    store,
)
from recbole_guesr.sequence.encoder import TransformerLayer
from recbole_guesr.sequence.kernels.attention import attention
from recbole_guesr.sequence.kernels.norm import normalise, normalise_back
from recbole_guesr.sequence.packing import Segments


def through_layer(layer: TransformerLayer, states: Tensor, segments: Segments) -> Tensor:
    """As calling the layer. [rows * width, d] -> the same."""
    own = layer.attention
    if own.dropout.rate:
        return layer(states.unflatten(0, segments.positions.shape), segments).flatten(0, 1)

    def add_and_norm(
        states: Tensor, inputs: Tensor, linear: torch.nn.Linear, norm: torch.nn.Module
    ) -> Tensor:
        kept = layer.dropout.mask(states)
        return _add_and_norm(states, inputs, linear.weight, norm.weight, norm.bias, linear.bias, kept)

    mixed = attention(states, own.project.weight, own.project.bias, own.distance_bias, segments.positions)
    states = add_and_norm(states, mixed, own.merge, layer.attention_norm)
    inner = _widen(states, layer.widen.weight, layer.widen.bias)
    return add_and_norm(states, inner, layer.narrow, layer.output_norm)


@by_hand
def _add_and_norm(
    states: Tensor, inputs: Tensor, weight: Tensor, gain: Tensor, shift: Tensor, bias: Tensor, kept: Tensor
) -> Steps:
    """LayerNorm of `states` plus a linear layer's output times the dropout mask `kept`. -> [n, d]."""
    weight, vectors = weight.to(states.dtype), torch.stack([gain, shift, bias])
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
    line = np.empty((1, size), np.float32)
    for row in range(n):
        for at in range(0, size, LANES):
            change = (load(changes, row, at) + load(vectors, 2, at)) * load(kept, row, at)
            store(line, 0, at, load(states, row, at) + change)
        scales[row] = normalise(line, vectors, changes, row)
        for at in range(0, size, LANES):
            store(out, row, at, load(line, 0, at))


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
    line = np.empty((1, size), np.float32)
    for row in range(n):
        for at in range(0, size, LANES):
            store(line, 0, at, load(grad, row, at))
        normalise_back(line, vectors, normed, row, scales[row], sums)
        for at in range(0, size, LANES):
            found = load(line, 0, at)
            store(state_grad, row, at, found)
            found *= load(kept, row, at)
            store(normed, row, at, found)
            add_to(sums, 2, at, found)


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
