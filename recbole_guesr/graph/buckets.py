"""Bucket-cluster sampling: group items by a coarse attribute, then let their embeddings move them."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

WIDEST_SHARE = 0.5
NARROWEST_SHARE = 0.005


def attribute_buckets(attributes: sparse.csr_array, limit: int) -> NDArray | None:
    """Each item's first bucket: its commonest coarse attribute value. [items, values] -> [items].

    A value is coarse if it is neither near-universal nor rare. Items with none of the `limit` - 1 commonest
    such values share the last bucket. None if that tells no items apart.
    """
    counts = np.asarray(attributes.sum(axis=0)).ravel()
    n_items = attributes.shape[0]
    coarse = np.flatnonzero(
        (counts <= WIDEST_SHARE * n_items) & (counts >= max(2, NARROWEST_SHARE * n_items))
    )
    chosen = coarse[np.argsort(-counts[coarse], kind="stable")][: limit - 1]
    item, rank = attributes[:, chosen].nonzero()
    buckets = np.full(n_items, len(chosen))
    np.minimum.at(buckets, item, rank)
    return np.unique(buckets, return_inverse=True)[1] if np.ptp(buckets) else None


def assign_buckets(embeddings: Tensor, current: Tensor, first: Tensor, distance_weight: float) -> Tensor:
    """Move each item to the bucket that best trades its prior against distance (Eq. 3). [n, d] -> [n].

    Centres are the means of the `current` buckets, and empty buckets drop out. The distance share is
    multiplied by the number of buckets, or the prior would always win.
    """
    labels, members, sizes = current.unique(return_inverse=True, return_counts=True)
    centres = embeddings.new_zeros(len(labels), embeddings.shape[1]).index_add_(0, members, embeddings)
    distances = torch.cdist(embeddings, centres / sizes[:, None]).square()
    relative = distances / distances.mean(dim=1, keepdim=True).clamp(min=1e-30)
    prior = first[:, None] == labels
    return labels[((1 - distance_weight) * prior - distance_weight * relative).argmax(dim=1)]


class Buckets:
    """The bucket of every item but the padding; item i is at index i - 1.

    With no usable attribute the first buckets are arbitrary and carry no weight, which is k-means.
    """

    def __init__(
        self, n_items: int, attributes: sparse.csr_array | None, limit: int, distance_weight: float
    ) -> None:
        first = None if attributes is None else attribute_buckets(attributes[1:], limit)
        self.from_attribute = first is not None
        self.distance_weight = distance_weight if self.from_attribute else 1.0
        self.first = torch.arange(n_items - 1) % limit if first is None else torch.from_numpy(first)
        self.current = self.first

    def refresh(self, table: Tensor) -> None:
        """One round of Eq. 3 on the item embeddings, [n_items, d]."""
        embeddings = table.detach()[1:].float().cpu()
        self.current = assign_buckets(embeddings, self.current, self.first, self.distance_weight)

    @property
    def count(self) -> int:
        """The number of buckets that hold an item."""
        return len(self.current.unique())

    @property
    def moved_share(self) -> float:
        """The share of items outside their first bucket."""
        return (self.current != self.first).float().mean().item()
