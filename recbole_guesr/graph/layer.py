"""The graph layer: an item's vector is its own embedding plus a weighted mean of its neighbours'."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.graph.girg import ItemGraph

OWN_SHARE = 0.6
NEIGHBOUR_SHARE = 0.8


class GraphLayer(nn.Module):
    """Holds each item's strongest edges as buffers, so that a checkpoint carries them."""

    neighbours: Tensor
    weights: Tensor

    def __init__(self, neighbours: NDArray, weights: NDArray) -> None:
        super().__init__()
        self.register_buffer("neighbours", torch.tensor(neighbours))
        self.register_buffer("weights", torch.tensor(weights))

    def forward(self, table: Tensor, items: Tensor, weights: Tensor | None = None) -> Tensor:
        """Vectors of `items` alone. table [n_items, d], items [n] -> [n, d].

        `weights` [n, neighbours] stands in for the stored edge weights.
        """
        if not self.neighbours.shape[1]:
            return functional.embedding(items, table)
        weights = self.weights[items] if weights is None else weights
        shares = NEIGHBOUR_SHARE * functional.normalize(weights, p=1)
        shares = functional.pad(shares, (1, 0), value=OWN_SHARE)
        members = torch.cat([items[:, None], self.neighbours[items]], dim=1)
        return functional.embedding_bag(members, table, mode="sum", per_sample_weights=shares)


class EdgeHoldout:
    """Edge weights without the share that a batch's own targets put in.

    A training target has an edge to the item before it, so the graph layer would carry the answer into
    the input. No evaluated target has that help, so the model must not learn to lean on it.
    """

    def __init__(self, graph: ItemGraph, count: int) -> None:
        neighbours, self.weights = graph.strongest(count)
        self.neighbours = neighbours.astype(np.int32)
        self._row = np.zeros(len(neighbours), np.int32)
        self.scale, self.window, self.weighted = graph.scale, graph.window, graph.weighted

    def weights_without(self, touched: NDArray, items: NDArray, targets: NDArray, depths: NDArray) -> NDArray:
        """Weights of the sorted items `touched`, less the edges from each target back. -> [touched, count].

        `targets` are indices into the flat histories `items`, and `depths` their places in their own history.
        """
        sources, ends, steps = self._edges_back(items, targets, depths)
        found = self.neighbours.take(sources, axis=0) == ends.astype(np.int32)[:, None]
        edge, slot = np.divmod(np.flatnonzero(found), max(1, found.shape[1]))
        self._row[touched] = np.arange(len(touched))
        rows = self._row[sources[edge]].clip(max=len(touched) - 1)
        # An item that this batch does not touch still has the row of an earlier one.
        own = (
            self.scale[sources[edge]]
            * self.scale[ends[edge]]
            / steps[edge]
            * (touched[rows] == sources[edge])
        )
        full = self.weights.take(touched, axis=0)
        rest = full.copy()
        np.subtract.at(rest.reshape(-1), rows * full.shape[1] + slot, own.astype(np.float32))
        # Rounding leaves crumbs, which the layer's normalisation would blow up.
        return rest * (rest > 1e-4 * full)

    def _edges_back(self, items: NDArray, targets: NDArray, depths: NDArray) -> tuple[NDArray, ...]:
        """Both directions of each target's edges to the items before it: sources, ends and distances."""
        target, back = np.nonzero(depths[:, None] > np.arange(self.window))
        later, earlier = items[targets[target]], items[targets[target] - back - 1]
        return np.concatenate([later, earlier]), np.concatenate([earlier, later]), np.tile(back + 1, 2)
