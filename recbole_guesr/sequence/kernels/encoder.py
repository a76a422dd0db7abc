"""`encoder.Encoder`, for training."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import ZERO, kernel
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import LANES, load, store
from recbole_guesr.sequence.encoder import RECENCY_DECAY, Encoder, TransformerLayer
from recbole_guesr.sequence.kernels.layer import through_layer
from recbole_guesr.sequence.kernels.norm import normalise, normalise_back
from recbole_guesr.sequence.packing import Segments


def encoded(encoder: Encoder, vectors: Tensor, segments: Segments) -> Tensor:
    """As calling the encoder. [rows, width, d] -> the same."""
    flat, norm = vectors.flatten(0, 1).contiguous(), encoder.input_norm
    kept = encoder.dropout.mask(flat)
    means_kept = encoder.dropout.mask(flat) if encoder.recency_weight else kept
    states, inputs = _inputs(
        flat, norm.weight, norm.bias, kept, means_kept, segments.positions, encoder.recency_weight
    )
    for layer in encoder.layers:
        assert isinstance(layer, TransformerLayer)
        states = through_layer(layer, states, segments)
    return states.addmm(inputs, encoder.residual.weight.T.to(inputs.dtype)).view_as(vectors)


@by_hand
def _inputs(
    vectors: Tensor,
    gain: Tensor,
    shift: Tensor,
    kept: Tensor,
    means_kept: Tensor,
    positions: Tensor,
    recency_weight: float,
) -> Steps:
    """The first layer's states, and the same without the recency means. [n, d] -> two of the same."""
    affine, scales = torch.stack([gain, shift]), np.empty(len(vectors), np.float32)
    normed, states, inputs = (torch.empty_like(vectors) for _ in range(3))
    # The weights of a prefix's items form a geometric series.
    sums = (1 - RECENCY_DECAY ** np.arange(1, positions.shape[1] + 1)) / (1 - RECENCY_DECAY)
    shares = (recency_weight / sums).astype(np.float32)
    shared = positions.flatten().numpy(), shares, scales, *matrices(kept, means_kept, affine, normed)
    _forward(*shared, *matrices(vectors, states, inputs))
    state_grad, input_grad = yield states, inputs
    grad, affine_grad = torch.empty_like(vectors), torch.zeros_like(affine)
    _backward(*shared, *matrices(state_grad, input_grad, grad, affine_grad))
    yield grad, *affine_grad.unbind()


@kernel
def _forward(
    positions: NDArray,
    shares: NDArray,
    scales: NDArray,
    kept: NDArray,
    means_kept: NDArray,
    affine: NDArray,
    normed: NDArray,
    vectors: NDArray,
    states: NDArray,
    inputs: NDArray,
) -> None:
    """A cell's decayed sum follows from that of the cell before it."""
    size = vectors.shape[1]
    line, sums = np.empty((1, size), np.float32), np.zeros((1, size), np.float32)
    for row, position in enumerate(positions):
        for at in range(0, size, LANES):
            store(line, 0, at, load(vectors, row, at))
        scales[row] = normalise(line, affine, normed, row)
        decay = np.float32(RECENCY_DECAY) if position else ZERO
        for at in range(0, size, LANES):
            value = load(line, 0, at)
            recent, own = load(sums, 0, at) * decay + value, value * load(kept, row, at)
            store(sums, 0, at, recent)
            store(inputs, row, at, own)
            store(states, row, at, own + recent * shares[position] * load(means_kept, row, at))


@kernel
def _backward(
    positions: NDArray,
    shares: NDArray,
    scales: NDArray,
    kept: NDArray,
    means_kept: NDArray,
    affine: NDArray,
    normed: NDArray,
    state_grad: NDArray,
    input_grad: NDArray,
    grad: NDArray,
    affine_grad: NDArray,
) -> None:
    size = grad.shape[1]
    line, sums = np.empty((1, size), np.float32), np.zeros((1, size), np.float32)
    for row in range(len(positions) - 1, -1, -1):
        position = positions[row]
        decay = np.float32(RECENCY_DECAY) if position else ZERO
        for at in range(0, size, LANES):
            given = load(state_grad, row, at)
            recent = load(sums, 0, at) + given * shares[position] * load(means_kept, row, at)
            store(sums, 0, at, recent * decay)
            store(line, 0, at, recent + (given + load(input_grad, row, at)) * load(kept, row, at))
        normalise_back(line, affine, normed, row, scales[row], affine_grad)
        for at in range(0, size, LANES):
            store(grad, row, at, load(line, 0, at))
