"""Dropout with cheap masks."""

import torch
from torch import Tensor, nn


class ByteDropout(nn.Module):
    """Dropout that spends one random byte on an element, so its rate is rounded to a multiple of 1/256.

    On a CPU, drawing torch's own mask takes longer than the matrix products around it.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * 256), 255)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.dropped):
            return values
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = noise.ge_(self.dropped).view(values.shape).to(values.dtype)
        return values * kept.mul_(256 / (256 - self.dropped))
