"""Operations whose gradients are written out, each as one function."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import memory_of

Steps = Generator[Any, Any, None]


def by_hand(operation: Callable[..., Steps]) -> Callable[..., Any]:
    """Give autograd a generator that yields its result, is sent that result's gradient, and yields its own.

    Those are the gradients of its first arguments, in order. It may use up what it kept, so it runs once.
    A tuple of results gets a tuple of gradients.
    """
    return partial(_ByHand.apply, operation)


class _ByHand(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: Callable[..., Steps], *arguments: Any) -> Any:
        ctx.steps, ctx.count = operation(*arguments), len(arguments)
        with torch.autocast("cpu", enabled=False):  # an operation keeps to the type of its first argument
            result = next(ctx.steps)
        # The generator holds its result, which must not hold the generator in turn.
        return tuple(each.detach() for each in result) if isinstance(result, tuple) else result.detach()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.steps is None:
            raise RuntimeError("GUESR's kernels give gradients once. Compute the loss again for more.")
        grads = tuple(each.contiguous() for each in grads)
        found, ctx.steps = ctx.steps.send(grads if len(grads) > 1 else grads[0]), None
        return None, *found, *[None] * (ctx.count - len(found))


def matrices(*tensors: Tensor) -> list[NDArray]:
    """The memory of contiguous tensors, as kernels take it: all dimensions but the last become one."""
    return [memory_of(each).reshape(-1, each.shape[-1]) for each in tensors]
