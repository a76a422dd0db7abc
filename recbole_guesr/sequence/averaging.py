"""A running average of the weights, which ranks better than the weights of any one step."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# Neighbouring steps hardly differ, so a long average takes in only one of this many.
STRIDE = 6


class WeightAverage:
    """Outside `training()` the parameters hold the average, so that is what is evaluated and saved.

    The average reaches back over about `share` of the steps so far. So it never lags on a short run.

    Attributes:
        steps: the steps averaged so far.
        stored: the weights that the parameters do not hold at present; empty before training.
    """

    def __init__(self, parameters: Iterable[Tensor], share: float) -> None:
        self.parameters, self.share = list(parameters), share
        self.steps = 0
        self.stored: list[Tensor] = []

    @contextmanager
    def training(self) -> Iterator[None]:
        """Put the optimiser's own weights in the parameters for the length of the block."""
        self.stored = self.stored or [parameter.detach().clone() for parameter in self.parameters]
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @property
    def rate(self) -> float:
        """The share of the way to the next step's weights that the average goes."""
        reach = 1 + self.share * self.steps
        stride = STRIDE if reach >= STRIDE**2 else 1
        return 0 if self.steps % stride else stride / reach

    @torch.no_grad()
    def update(self, without: Container[Tensor] = ()) -> None:
        """Take in the weights of one more step. The caller averages those in `without` itself."""
        if rate := self.rate:
            for average, parameter in zip(self.stored, self.parameters, strict=True):
                if parameter not in without:
                    average.lerp_(parameter, rate)
        self.steps += 1

    @torch.no_grad()
    def _swap(self) -> None:
        for index, parameter in enumerate(self.parameters):
            held = parameter.detach().clone()
            parameter.copy_(self.stored[index])
            self.stored[index] = held
