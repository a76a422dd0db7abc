"""Attribute embeddings: what items that share a category or a brand have in common."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recbole_guesr.graph.girg import heaviest_entries
from recbole_guesr.graph.sums import weighted_sums

MAX_VALUES = 16


class AttributeLayer(nn.Module):
    """Built from `attributes` [n_items, values] of 0/1. An item with many values keeps its commonest."""

    values: Tensor
    shares: Tensor

    def __init__(self, attributes: sparse.csr_array, size: int) -> None:
        super().__init__()
        counted = sparse.csr_array(attributes.multiply(attributes.sum(axis=0)), dtype=np.float32)
        values, counts = heaviest_entries(counted, min(MAX_VALUES, np.diff(counted.indptr).max()))
        held = torch.from_numpy(counts > 0)
        self.register_buffer("values", torch.from_numpy(values))
        self.register_buffer("shares", held / held.sum(dim=1, keepdim=True).clamp(min=1))
        self.embedding = nn.Embedding(attributes.shape[1], size)

    def forward(self, items: Tensor) -> Tensor:
        """The mean embedding of each item's values; zero for an item without any. [n] -> [n, d]."""
        return weighted_sums(self.embedding.weight, self.values[items], self.shares[items])
