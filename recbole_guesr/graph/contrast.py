"""The graph contrastive task, for any model that has an item embedding table."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.sums import Table, weighted_sums
from recbole_guesr.graph.views import ViewSampler, level_sizes, lightgcn_coefficients


def info_nce(first: Tensor, second: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """Tell each anchor's other view from its negatives by cosine (Eq. 7). [n, d], [n, d], [n, n] -> [].

    The positive is in the denominator. An anchor's negatives are weighted up to stand for all n - 1 others.
    """
    logits = functional.normalize(first) @ functional.normalize(second).T / temperature
    shortfall = max(1, len(first) - 1) / negatives.sum(dim=1, keepdim=True).clamp(min=1)
    correction = torch.where(negatives, shortfall.log(), -torch.inf).fill_diagonal_(0)
    return functional.cross_entropy(logits + correction, torch.arange(len(first), device=first.device))


class ContrastSampler:
    """Draws anchors uniformly from all items, with two views and the negatives of each."""

    def __init__(self, views: ViewSampler, buckets: Buckets | None, n_items: int, n_anchors: int) -> None:
        self.views, self.buckets = views, buckets
        self.n_items, self.n_anchors = n_items, min(n_anchors, n_items - 1)

    def sample(self, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """-> views [2, anchors, nodes], and which anchors are each one's negatives, [anchors, anchors].

        The anchors are a uniform sample, so those in other buckets are a uniform sample of the other buckets.
        """
        indices = rng.choice(self.n_items - 1, self.n_anchors, replace=False)
        groups = indices if self.buckets is None else self.buckets.current.numpy()[indices]
        views = self.views.sample(np.tile(indices + 1, 2), rng)
        return views.reshape(2, self.n_anchors, -1), groups[:, None] != groups


class ContrastiveLoss(nn.Module):
    """LightGCN with learned layer weights over two views of each anchor, then InfoNCE."""

    node_coefficients: Tensor

    def __init__(self, depth: int, fanout: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.layer_logits = nn.Parameter(torch.zeros(depth + 1))
        sizes = torch.tensor(level_sizes(depth, fanout))
        per_node = (lightgcn_coefficients(depth, fanout) / sizes).repeat_interleave(sizes, dim=1)
        self.register_buffer("node_coefficients", per_node, persistent=False)

    def encode(self, table: Table, views: Tensor) -> Tensor:
        """The weighted sum of the anchor's LightGCN layers (Eq. 2). [n_items, d], [n, nodes] -> [n, d]."""
        shares = self.layer_logits.softmax(dim=0) @ self.node_coefficients
        return weighted_sums(table, views, shares.expand_as(views))

    def forward(self, table: Table, views: Tensor, negatives: Tensor) -> Tensor:
        """The loss of one draw of a `ContrastSampler` on the item embeddings `table`. -> []."""
        # Mixed precision would give the shares another dtype than the table's, and this loss is cheap.
        with torch.autocast(views.device.type, enabled=False):
            first, second = self.encode(table, views.flatten(0, 1)).chunk(2)
            return info_nce(first, second, negatives, self.temperature)
