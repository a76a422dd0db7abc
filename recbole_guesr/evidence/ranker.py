"""The small network that weighs the evidence."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.evidence.counts import INPUTS

FOLDS, WIDTH = 2, 16
NETWORK_ALONE = {"network": 1.0}


class Ranker(NamedTuple):
    """For each fold, a linear term plus one hidden layer. User u is held out of fold `u % FOLDS`.

    Attributes:
        weights: [folds, 1 + width, inputs]. The first row is the linear term.
        biases, outputs: of the hidden layer, [folds, width].
    """

    weights: Tensor
    biases: Tensor
    outputs: Tensor

    @classmethod
    def plain(cls, rule: Mapping[str, float] = NETWORK_ALONE) -> "Ranker":
        """The ranker that sums the inputs that `rule` names, with its weights."""
        weights = torch.zeros(FOLDS, 1 + WIDTH, len(INPUTS))
        for name, weight in rule.items():
            weights[:, 0, INPUTS.index(name)] = weight
        return cls(weights, torch.zeros(FOLDS, WIDTH), torch.zeros(FOLDS, WIDTH))

    def scores(self, inputs: NDArray, held_out: NDArray | None = None) -> NDArray:
        """The mean over the folds or, given the users [n], each by the fold that they were `held_out` of.

        [n, inputs, candidates] -> [n, candidates].
        """
        if held_out is not None:
            return self.forward(inputs, held_out % FOLDS)[0]
        return np.mean([self.forward(inputs, fold)[0] for fold in range(FOLDS)], axis=0)

    def forward(self, inputs: NDArray, folds: NDArray | int) -> tuple[NDArray, NDArray]:
        """The scores by one fold, or by each query's own; and the hidden layer, [n, width, candidates]."""
        weights, biases, outputs = (each.numpy()[folds] for each in self)
        sums = weights @ inputs
        hidden = sums[:, 1:]
        np.maximum(np.add(hidden, biases[..., None], out=hidden), 0, out=hidden)
        return sums[:, 0] + (outputs[..., None, :] @ hidden)[:, 0], hidden

    def backward(self, inputs: NDArray, fold: int, hidden: NDArray, slopes: NDArray) -> list[NDArray]:
        """The gradients of a fold's three parts, from those of the scores that `forward` gave."""
        inner = np.empty((len(inputs), 1 + WIDTH, inputs.shape[2]), np.float32)
        inner[:, 0] = slopes
        np.multiply(hidden > 0, slopes[:, None], out=inner[:, 1:])
        outputs = np.append(np.float32(1), self.outputs[fold])
        return [
            outputs[:, None] * (inner @ inputs.swapaxes(1, 2)).sum(axis=0),
            outputs[1:] * inner.sum(axis=0)[1:].sum(axis=1),
            (hidden @ slopes[:, :, None]).sum(axis=(0, 2)),
        ]
