"""Interest capsules, routed over every prefix in one pass."""

import torch
from torch import Tensor, nn


def squash(vectors: Tensor) -> Tensor:
    """Shrink each vector to a length below one, keeping its direction (Eq. 4). [..., d] -> [..., d]."""
    squared = (vectors * vectors).sum(dim=-1, keepdim=True).float() + 1e-12
    return vectors * (squared.sqrt() / (1 + squared)).to(vectors.dtype)


def route(patterns: Tensor, queries: Tensor, mask: Tensor, rounds: int) -> Tensor:
    """Dynamic routing of each prefix to each capsule (Eq. 4). [rows, width, d] -> [rows, n, capsules, d].

    An agreement score is always a pattern's product with one vector: the capsule's starting query
    [rows, n, capsules, d] plus its outputs so far. So that vector is updated in place of the scores.
    """
    outputs = None
    for _ in range(rounds):
        queries = queries if outputs is None else queries + outputs
        agreement = (queries.flatten(1, 2) @ patterns.mT).unflatten(1, queries.shape[1:3])
        coupling = (agreement + mask[:, :, None]).softmax(dim=-1)
        outputs = squash(coupling.flatten(1, 2) @ patterns).view_as(queries)
    assert outputs is not None
    return outputs


class InterestCapsules(nn.Module):
    """Turns sequential patterns into interests. Each capsule has its own starting scores, or all route alike.

    With `residual`, the prefix's last pattern is added to each interest.
    """

    def __init__(self, size: int, n_interests: int, rounds: int, residual: bool) -> None:
        super().__init__()
        self.rounds, self.residual = rounds, residual
        self.start = nn.Linear(size, n_interests * size)
        self.outputs = nn.ModuleList(nn.Linear(size, size, bias=False) for _ in range(n_interests))

    def forward(self, patterns: Tensor, lasts: Tensor, mask: Tensor) -> Tensor:
        """The interests (Eq. 5) of n prefixes in each row of patterns. -> [capsules, rows * n, d].

        A prefix is its last pattern, in `lasts` [rows, n, d], and its line of `mask` [rows, n, width].
        """
        size = patterns.shape[-1]
        queries = (self.start(lasts) * size**-0.5).unflatten(-1, (-1, size))
        capsules = route(patterns, queries, mask, self.rounds).flatten(0, 1).unbind(1)
        interests = [layer(part).relu() for layer, part in zip(self.outputs, capsules, strict=True)]
        return torch.stack([each + lasts.flatten(0, 1) for each in interests] if self.residual else interests)
