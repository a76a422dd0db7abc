"""Muon (Jordan et al., 2024): a linear layer moves along its momentum, with every singular value made alike.

torch's own takes one matrix at a time, and for small ones its calls cost more than their arithmetic. Here all
matrices are cut into squares and stacked. That also keeps attention's queries, keys and values apart.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import AdamW

MOMENTUM, BETAS = 0.9, (0.9, 0.99)
# An entry of a step is about this share of the learning rate, as with AdamW, so one rate serves both.
STEP_SIZE = 0.2
# The coefficients of a quintic that takes singular values from (0, 1] to about 1 in a few rounds.
_LINEAR, _CUBIC, _QUINTIC, _ROUNDS = 3.4445, -4.775, 2.0315, 5


def orthogonalised(squares: Tensor, dtype: torch.dtype) -> Tensor:
    """Roughly U V^T of each matrix U S V^T, by Newton-Schulz rounds in `dtype`. [n, d, d] -> the same."""
    found = functional.normalize(squares, dim=(1, 2)).to(dtype)  # type: ignore[arg-type]
    for _ in range(_ROUNDS):
        gram = found.bmm(found.mT)
        found = found.baddbmm(gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), found, beta=_LINEAR)
    return found.to(squares.dtype)


class Muon(AdamW):
    """Muon for those `parameters` that are among `matrices`, and AdamW for the rest.

    Each matrix has one side of `size`. Its products are made in `dtype`.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        matrices: Sequence[Tensor],
        *,
        size: int,
        dtype: torch.dtype,
        lr: float,
        weight_decay: float,
    ) -> None:
        super().__init__(parameters, lr=lr, betas=BETAS, weight_decay=weight_decay)
        self.matrices, self.size, self.dtype = matrices, size, dtype

    def step(self, closure: Any = None) -> Any:
        if self.matrices:
            self._step_matrices()
        return super().step(closure)

    @torch.no_grad()
    def _step_matrices(self) -> None:
        """Takes their gradients away, so that AdamW leaves them alone."""
        grads = [self._squares(each) for each in self.matrices]
        grad, state = torch.cat(grads), self.state["matrices"]  # type: ignore[index]
        momentum = state["momentum"].to(grad) if state else torch.zeros_like(grad)
        state["momentum"] = momentum.lerp_(grad, 1 - MOMENTUM)
        moves = orthogonalised(grad.lerp_(momentum, MOMENTUM), self.dtype)
        rate, decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for matrix, move in zip(self.matrices, moves.split([len(each) for each in grads]), strict=True):
            upright = self._upright(matrix).mul_(1 - rate * decay)
            upright.sub_(move.flatten(0, 1)[: len(upright)], alpha=rate * STEP_SIZE * self.size**0.5)
            matrix.grad = None

    def _upright(self, matrix: Tensor) -> Tensor:
        """A view of [any, size]."""
        return matrix if matrix.shape[1] == self.size else matrix.T

    def _squares(self, matrix: Tensor) -> Tensor:
        """Its gradient, with rows of zeros to fill the last square. -> [n, size, size]."""
        grad = self._upright(torch.zeros_like(matrix) if matrix.grad is None else matrix.grad)
        if missing := -len(grad) % self.size:
            grad = functional.pad(grad, (0, 0, 0, missing))
        return grad.unflatten(0, (-1, self.size))
