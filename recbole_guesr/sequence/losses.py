"""Next-item losses over shared pools of negatives.

Equal runs of the queries [interests, n, d] (see `scoring`) each have one of the `pools` [pools, size, d].
`excluded` [n, size] is true where an item of its pool is no negative for a query, and `corrections`
[pools, size] are the log-Q corrections. A query has several `positive` scores, with `weights` [ahead, n].
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from recbole_guesr.sequence.fused_softmax import EXCLUDED_SCORE, FusedSoftmax
from recbole_guesr.sequence.positives import score_ahead
from recbole_guesr.sequence.scoring import score_all


@torch.autocast("cpu", enabled=False)  # the kernels take one type throughout
def next_item_loss(
    loss: Callable[..., Tensor],
    queries: Tensor,
    targets: Tensor,
    weights: Tensor,
    pools: Tensor,
    excluded: Tensor,
    corrections: Tensor,
) -> Tensor:
    """The mean `loss`, where query i predicts each target i + k with weight `weights[k, i]`. -> [].

    `targets` is [n, d], and `pools` comes flat, as [pools * size, d].
    """
    queries, pools = queries.to(pools.dtype), pools.unflatten(0, corrections.shape)
    positive = score_ahead(queries, targets, len(weights))
    return loss(queries, positive, weights, pools, excluded, corrections) / len(targets)


def binary_cross_entropy(
    queries: Tensor, positive: Tensor, weights: Tensor, pools: Tensor, excluded: Tensor, corrections: Tensor
) -> Tensor:
    """Eq. 8 on logits, summed. A target's negatives together weigh as much as one. -> []."""
    scores = _negative_scores(queries, pools, torch.zeros_like(corrections), excluded)
    negative = functional.softplus(scores).sum(dim=1) / (~excluded).sum(dim=1).clamp(min=1)
    return (weights * (functional.softplus(-positive) + negative)).sum()


def sampled_softmax(queries: Tensor, *tensors: Tensor) -> Tensor:
    """`plain_softmax`, by the fastest way on this device."""
    return (FusedSoftmax.apply if queries.is_cpu else plain_softmax)(queries, *tensors)


def plain_softmax(
    queries: Tensor, positive: Tensor, weights: Tensor, pools: Tensor, excluded: Tensor, corrections: Tensor
) -> Tensor:
    """The cross-entropy of each positive against its pool's corrected scores, summed. -> []."""
    scores = _negative_scores(queries, pools, corrections, excluded)
    return (weights * functional.softplus(scores.logsumexp(dim=1) - positive)).sum()


def _negative_scores(queries: Tensor, pools: Tensor, corrections: Tensor, excluded: Tensor) -> Tensor:
    runs = zip(queries.tensor_split(len(pools), dim=1), pools, corrections, strict=True)
    scores = torch.cat([score_all(run, pool) + correction for run, pool, correction in runs])
    return scores.masked_fill(excluded, EXCLUDED_SCORE)
