"""The session graphs of SR-GNN and GC-SAN, for a whole batch at once."""

import torch
from torch import Tensor
from torch.nn import functional


def session_graphs(sequences: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A graph for each right-padded row, with a node per distinct id and an edge per distinct step.

    [n, length] -> each place's node [n, length], the incoming and outgoing edges of each node as shares
    [n, length, 2 * length], and each node's item [n, length].
    """
    ordered, order = sequences.sort(dim=1)
    ranks = functional.pad(ordered.diff(dim=1) != 0, (1, 0)).cumsum(dim=1)
    nodes = torch.empty_like(sequences).scatter_(1, order, ranks)
    items = torch.zeros_like(sequences).scatter_(1, ranks, ordered)
    row, step = sequences[:, 1:].nonzero().T
    edges = torch.zeros(*sequences.shape, sequences.shape[1], device=sequences.device)
    edges[row, nodes[row, step], nodes[row, step + 1]] = 1
    shares = [functional.normalize(each, p=1, dim=2) for each in (edges.mT, edges)]
    return nodes, torch.cat(shares, dim=2), items
