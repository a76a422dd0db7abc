"""The graph layer: an item's vector is its own embedding plus a weighted mean of its neighbours'."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.compiled import kernel
from recbole_guesr.graph.girg import ItemGraph
from recbole_guesr.graph.sums import Table, rows_of, weighted_sums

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

    def forward(self, table: Table, items: Tensor, weights: Tensor | None = None) -> Tensor:
        """Vectors of `items` alone. table [n_items, d], items [n] -> [n, d].

        `weights` [n, neighbours] stands in for the stored edge weights.
        """
        if not self.neighbours.shape[1]:
            return rows_of(table, items)
        weights = self.weights[items] if weights is None else weights
        shares = weights * (NEIGHBOUR_SHARE / weights.sum(dim=1, keepdim=True).clamp(min=1e-12))
        shares = functional.pad(shares, (1, 0), value=OWN_SHARE)
        members = torch.cat([items[:, None], self.neighbours.index_select(0, items)], dim=1)
        return weighted_sums(table, members, shares)


class EdgeHoldout:
    """Edge weights without the share that a batch's own targets put in.

    A training target has an edge to the item before it, so the graph layer would carry the answer into
    the input. No evaluated target has that help, so the model must not learn to lean on it.
    An edge of an unweighted graph stays whole while any other occurrence supports it.
    """

    def __init__(self, graph: ItemGraph, count: int) -> None:
        self.neighbours, self.weights = graph.strongest(count)
        self.scale, self.window = graph.scale, graph.window
        self.support, self.weighted = self.weights, graph.counts is None
        if graph.counts is not None:
            sources = np.arange(len(self.weights))[:, None]
            self.support = self.weights * graph.counts[sources, self.neighbours].toarray()

    def weights_without(self, touched: NDArray, items: NDArray, targets: NDArray, depths: NDArray) -> NDArray:
        """Weights of the items `touched`, less the edges from each target back. -> [touched, count].

        `targets` are indices into the flat histories `items`, and `depths` their places in their own history.
        """
        full = self.support.take(touched, axis=0)
        rest, rows = full.copy(), np.full(len(self.weights), -1, np.int32)
        rows[touched] = np.arange(len(touched))
        _subtract_edges(rest, rows, self.neighbours, self.scale, items, targets, depths.clip(max=self.window))
        # Rounding leaves crumbs, which the layer's normalisation would blow up.
        supported = rest > 1e-4 * full
        return supported * (rest if self.weighted else self.weights.take(touched, axis=0))


@kernel
def _subtract_edges(
    weights: NDArray,
    rows: NDArray,
    neighbours: NDArray,
    scale: NDArray,
    items: NDArray,
    targets: NDArray,
    reaches: NDArray,
) -> None:
    """Item i has the line `rows[i]` of `weights`, or none if that is -1."""
    for index, target in enumerate(targets):
        for distance in range(1, reaches[index] + 1):
            later, earlier = items[target], items[target - distance]
            share = np.float32(scale[later] * scale[earlier] / distance)
            for source, end in ((later, earlier), (earlier, later)):
                row = rows[source]
                if row >= 0:
                    for slot in range(neighbours.shape[1]):
                        weights[row, slot] -= share * np.float32(neighbours[source, slot] == end)
