"""`interests.InterestCapsules`, for training."""

from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import kernel
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import LANES, filled, load, store, total
from recbole_guesr.sequence.interests import InterestCapsules
from recbole_guesr.sequence.kernels.attention import PrefixSoftmax
from recbole_guesr.sequence.packing import Segments


def routed_interests(capsules: InterestCapsules, patterns: Tensor, segments: Segments) -> Tensor:
    """As `InterestNetwork.interests`. [rows, width, d] -> [capsules, n, d]."""
    size, start = patterns.shape[2], capsules.start
    every = _interests(
        patterns,
        start.weight.view(-1, size, size) * size**-0.5,
        start.bias.view(-1, 1, size) * size**-0.5,
        torch.stack([layer.get_parameter("weight") for layer in capsules.outputs]),
        segments.positions,
        capsules.rounds,
        capsules.residual,
    )
    return every if len(segments.cells) == every.shape[1] else every.index_select(1, segments.cells)


@by_hand
def _interests(
    patterns: Tensor,
    start: Tensor,
    bias: Tensor,
    output: Tensor,
    positions: Tensor,
    rounds: int,
    residual: bool,
) -> Steps:
    """Each capsule routes its own copy of the patterns, so that all its tensors are contiguous."""
    start, output = start.to(patterns.dtype), output.to(patterns.dtype)
    copies = torch.cat([patterns] * len(start))
    by_capsule = len(start), -1, patterns.shape[2]
    softmax = PrefixSoftmax(positions, torch.zeros(len(start), positions.shape[1]), 1)
    queries = copies.view(by_capsule).bmm(start.mT).add_(bias.to(start.dtype)).view_as(copies)
    kept = []
    for left in reversed(range(rounds)):
        coupling = softmax(queries.bmm(copies.mT))
        sums, following = coupling.bmm(copies), torch.empty_like(copies)
        # The last round gives the capsules alone, and the others add them to the queries.
        _squash(*matrices(sums, queries, following), left > 0)
        kept.append((queries, coupling, sums))
        queries = following
    capsules = queries.view(by_capsule)
    hidden = capsules.bmm(output.mT).relu_()
    grad = yield hidden + patterns.flatten(0, 1) if residual else hidden
    hidden_grad = torch.ops.aten.threshold_backward(grad, hidden, 0)
    output_grad, pull = hidden_grad.mT.bmm(capsules), hidden_grad.bmm(output).view_as(copies)
    copy_grad = grad.view_as(copies).clone() if residual else torch.zeros_like(copies)
    for done in range(rounds):
        queries, coupling, sums = kept.pop()
        _squash_gradients(*matrices(pull, sums))
        logit_grad = softmax.backward(coupling, sums.bmm(copies.mT))
        copy_grad.baddbmm_(coupling.mT, sums).baddbmm_(logit_grad.mT, queries)
        pull.baddbmm_(logit_grad, copies, beta=min(done, 1))
    pull = pull.view(by_capsule)
    pattern_grad = reduce(torch.add, copy_grad.view(by_capsule).baddbmm_(pull, start).unbind())
    yield (
        pattern_grad.view_as(patterns),
        pull.mT.bmm(copies.view(by_capsule)),
        pull.sum(1, keepdim=True),
        output_grad,
    )


@kernel
def _squash(vectors: NDArray, queries: NDArray, out: NDArray, adding: bool) -> None:
    for row in range(len(vectors)):
        squares = filled(0)
        for at in range(0, vectors.shape[1], LANES):
            value = load(vectors, row, at)
            squares += value * value
        squared = total(squares) + np.float32(1e-12)
        factor = np.sqrt(squared) / (np.float32(1) + squared)
        for at in range(0, vectors.shape[1], LANES):
            value = load(vectors, row, at) * factor
            store(out, row, at, value + load(queries, row, at) if adding else value)


@kernel
def _squash_gradients(grad: NDArray, vectors: NDArray) -> None:
    """Overwrite `vectors` with their gradients."""
    one = np.float32(1)
    for row in range(len(vectors)):
        squares = alongs = filled(0)
        for at in range(0, vectors.shape[1], LANES):
            value = load(vectors, row, at)
            squares, alongs = squares + value * value, alongs + value * load(grad, row, at)
        squared = total(squares) + np.float32(1e-12)
        factor = np.sqrt(squared) / (one + squared)
        slope = total(alongs) * factor * (one - squared) / (squared * (one + squared))
        for at in range(0, vectors.shape[1], LANES):
            store(vectors, row, at, load(grad, row, at) * factor + load(vectors, row, at) * slope)
