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

    def fold_scores(self, inputs: Tensor, fold: int) -> Tensor:
        """[n, inputs, candidates] -> [n, candidates]."""
        sums = torch.bmm(self.weights[fold].expand(len(inputs), -1, -1), inputs)
        hidden = (sums[:, 1:] + self.biases[fold, :, None]).relu_()
        return sums[:, 0] + torch.bmm(self.outputs[fold].expand(len(inputs), 1, -1), hidden)[:, 0]

    def scores(self, inputs: Tensor, held_out: NDArray | None = None) -> Tensor:
        """The mean over the folds or, given the users [n], each by the fold that they were `held_out` of."""
        scores = torch.stack([self.fold_scores(inputs, fold) for fold in range(FOLDS)])
        return scores.mean(dim=0) if held_out is None else scores[held_out % FOLDS, np.arange(len(inputs))]
