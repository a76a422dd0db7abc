"""Next-item losses over shared pools of negatives.

Each `run_length` of the `queries` [interests, n, d] (see `scoring`) has one of the `pools` [pools, size, d].
`excluded` [n, size] is true where an item of its pool is no negative for a query, and `corrections`
[pools, size] are the log-Q corrections. Query i predicts each of the `targets` [n, d] from i on: target i + k
has the weight `weights[k, i]`.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from recbole_guesr.sequence.kernels.softmax import EXCLUDED_SCORE, fused_softmax
from recbole_guesr.sequence.negatives import run_length
from recbole_guesr.sequence.scoring import score_all, score_pairs


def next_item_loss(
    loss: Callable[..., Tensor],
    queries: Tensor,
    targets: Tensor,
    weights: Tensor,
    pools: Tensor,
    excluded: Tensor,
    corrections: Tensor,
) -> Tensor:
    """The mean `loss` of a query. `pools` comes flat, as [pools * size, d]. -> []."""
    queries, pools = queries.to(pools.dtype), pools.unflatten(0, corrections.shape)
    return loss(queries, targets, pools, weights, excluded, corrections) / len(targets)


def binary_cross_entropy(
    queries: Tensor, targets: Tensor, pools: Tensor, weights: Tensor, excluded: Tensor, corrections: Tensor
) -> Tensor:
    """Eq. 8 on logits, summed. A target's negatives together weigh as much as one. -> []."""
    scores = _negative_scores(queries, pools, torch.zeros_like(corrections), excluded)
    negative = functional.softplus(scores).sum(dim=1) / (~excluded).sum(dim=1).clamp(min=1)
    return (
        weights * (functional.softplus(-_positive_scores(queries, targets, len(weights))) + negative)
    ).sum()


def sampled_softmax(queries: Tensor, *tensors: Tensor) -> Tensor:
    """`plain_softmax`, by the fastest way on this device."""
    return (fused_softmax if queries.is_cpu else plain_softmax)(queries, *tensors)


def plain_softmax(
    queries: Tensor, targets: Tensor, pools: Tensor, weights: Tensor, excluded: Tensor, corrections: Tensor
) -> Tensor:
    """The cross-entropy of each positive against its pool's corrected scores, summed. -> []."""
    spreads = _negative_scores(queries, pools, corrections, excluded).logsumexp(dim=1)
    return (weights * functional.softplus(spreads - _positive_scores(queries, targets, len(weights)))).sum()


def _positive_scores(queries: Tensor, targets: Tensor, count: int) -> Tensor:
    """Query i's score for each target i + k, wrapping round. -> [count, n]."""
    return torch.stack([score_pairs(queries, targets.roll(-k, dims=0)) for k in range(count)])


def _negative_scores(queries: Tensor, pools: Tensor, corrections: Tensor, excluded: Tensor) -> Tensor:
    length = run_length(queries.shape[1], len(pools))
    runs = zip(queries.split(length, dim=1), pools, corrections, strict=True)
    scores = torch.cat([score_all(run, pool) + correction for run, pool, correction in runs])
    return scores.masked_fill(excluded, EXCLUDED_SCORE)
