"""Target attention (Eq. 6), in a form that is cheap to apply to many items.

The score is (sum_r beta_r o_r + u) . e with beta = softmax_r(o_r . e). Measured from the last interest, it is
base . e + attend(gaps . e), where base = o_R + u and gap_r = o_r - o_R. A "query" is base and gaps stacked,
[interests, n, d]. A model with one vector per prefix passes that vector alone, [1, n, d].
"""

import torch
from torch import Tensor
from torch.nn import functional

# Temporaries of this many scores stay in a CPU's cache. A GPU wants few, large blocks.
CPU_BLOCK_SCORES = 2**18
GPU_BLOCK_SCORES = 2**26


def block_rows(n_columns: int, device: torch.device) -> int:
    """How many rows of a score matrix to work on at once."""
    return max(1, (CPU_BLOCK_SCORES if device.type == "cpu" else GPU_BLOCK_SCORES) // n_columns)


def to_queries(interests: Tensor, users: Tensor) -> Tensor:
    """Interests [interests, n, d] and user vectors [n, d] -> queries [interests, n, d]."""
    *others, last = interests.unbind()
    return torch.stack([last + users, *(other - last for other in others)])


def attend(gaps: Tensor) -> Tensor:
    """What target attention adds to the last interest's score (Eq. 6). [interests - 1, ...] -> [...]."""
    if len(gaps) == 1:
        return functional.silu(gaps.squeeze(0))
    attention = torch.cat([gaps, gaps.new_zeros(1, *gaps.shape[1:])]).softmax(dim=0)
    return (attention[:-1] * gaps).sum(dim=0)


def score_pairs(queries: Tensor, vectors: Tensor) -> Tensor:
    """Each query's score for its own item (Eq. 6). [interests, n, d], [n, d] -> [n]."""
    products = (queries * vectors).sum(dim=-1).float()
    return products[0] + attend(products[1:])


def score_own_items(queries: Tensor, vectors: Tensor, items: Tensor) -> Tensor:
    """Each query's scores for a few of all the `vectors`. [interests, n, d], [items, d], [n, m] -> [n, m]."""
    return score_pairs(queries[:, :, None], vectors[items])


def score_all(queries: Tensor, vectors: Tensor, out: Tensor | None = None) -> Tensor:
    """Each query's score for every item (Eq. 6). [interests, n, d], [items, d] -> [n, items]."""
    products = queries @ vectors.T
    return torch.add(products[0], attend(products[1:]), out=out)


@torch.no_grad()
def score_catalogue(queries: Tensor, vectors: Tensor) -> Tensor:
    """`score_all` a block of items at a time, so that only the result is large."""
    scores = queries.new_empty(queries.shape[1], len(vectors))
    step = block_rows(queries.shape[0] * queries.shape[1], queries.device)
    for block, out in zip(vectors.split(step), scores.split(step, dim=1), strict=True):
        score_all(queries, block, out)
    return scores
