"""Sampled views of the graph around an item, and LightGCN over them.

A view is a tree: the anchor, `fanout` neighbours drawn by edge weight, as many of each of theirs, and so on.
It is stored level by level as one row of item ids.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from recbole_guesr.compiled import kernel


def level_sizes(depth: int, fanout: int) -> list[int]:
    """The number of nodes at each level of a view, the anchor's first."""
    return [fanout**level for level in range(depth + 1)]


class ViewSampler:
    """Draws the views of many anchors at once. An isolated item stands in for its own neighbours."""

    def __init__(self, edges: sparse.csr_array, depth: int, fanout: int) -> None:
        self.depth, self.fanout = depth, fanout
        self._starts, self._ends = edges.indptr, edges.indices
        self._mass = np.zeros(edges.nnz + 1)
        self._mass[1:] = edges.data
        self._mass.cumsum(out=self._mass)

    def sample(self, anchors: NDArray, rng: np.random.Generator) -> NDArray:
        """One view of each anchor. [anchors] -> [anchors, nodes]."""
        levels = [anchors[:, None]]
        for _ in range(self.depth):
            nodes = np.repeat(levels[-1], self.fanout, axis=1)
            _step(nodes.reshape(-1), rng.random(nodes.size), self._starts, self._ends, self._mass)
            levels.append(nodes)
        return np.concatenate(levels, axis=1)


@kernel
def _step(nodes: NDArray, chances: NDArray, starts: NDArray, ends: NDArray, mass: NDArray) -> None:
    """Move each node along one of its edges. `mass` is the sum of the weights before each edge."""
    for index, node in enumerate(nodes):
        first, stop = starts[node], starts[node + 1]
        if first < stop:
            point = mass[first] + chances[index] * (mass[stop] - mass[first])
            nodes[index] = ends[first + np.searchsorted(mass[first + 1 : stop], point, side="right")]


def lightgcn_coefficients(depth: int, fanout: int) -> Tensor:
    """What each level's mean adds to the anchor after l LightGCN layers (Eq. 2). -> [layers + 1, levels].

    All nodes of a level have one degree, so propagation over the tree is propagation between level means.
    There are as many layers as the view is deep.
    """
    degree = torch.tensor([fanout] + [fanout + 1] * (depth - 1) + [1], dtype=torch.float32)
    links = torch.diag(torch.full((depth,), float(fanout)), 1) + torch.diag(torch.ones(depth), -1)
    step = links / torch.outer(degree, degree).sqrt()
    return torch.stack([torch.matrix_power(step, layer)[0] for layer in range(depth + 1)])
