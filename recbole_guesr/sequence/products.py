"""The products of every vector with every other in its row."""

from typing import Any

import torch
from torch import Tensor


def row_products(first: Tensor, second: Tensor) -> Tensor:
    """`first @ second.mT`. [..., n, d], [..., m, d] -> [..., n, m]."""
    return _RowProducts.apply(first.contiguous(), second.to(first.dtype).contiguous())


class _RowProducts(torch.autograd.Function):
    """Autograd leaves the gradient of `second` transposed, which slows every later pass over it."""

    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(first, second)
        return first @ second.mT

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        first, second = ctx.saved_tensors
        return grads[0] @ second, grads[0].mT @ first
