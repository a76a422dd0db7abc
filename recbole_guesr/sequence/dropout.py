"""Dropout with cheap masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import torch
from torch import Tensor, nn

_STARTS = 1 << 16
_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def cutting_by(generator: torch.Generator | None) -> Iterator[None]:
    """Set the generator of this thread's masks. One thread at most may keep torch's, as None."""
    token = _generator.set(generator)
    try:
        yield
    finally:
        _generator.reset(token)


class StripDropout(nn.Module):
    """Dropout whose mask is a piece of one long random strip, cut at a random place.

    On a CPU, drawing a new mask takes longer than the matrix products around it.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return values * self.mask(values) if self.training and self.rate else values

    def mask(self, values: Tensor) -> Tensor:
        """What training multiplies the values by."""
        strip = _strip(self.rate, _STARTS + (1 << values.numel().bit_length()), values.dtype, values.device)
        start = int(torch.randint(_STARTS, (), generator=_generator.get())) if self.rate else 0
        return strip[start : start + values.numel()].view(values.shape)


@lru_cache(maxsize=4)
def _strip(rate: float, length: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The same in every process, so that a resumed run goes on exactly."""
    kept = torch.rand(length, generator=torch.Generator().manual_seed(0)) >= rate
    return (kept / (1 - rate)).to(device, dtype)
