"""Next-item losses over shared pools of negatives.

Both take queries [interests, n, d] (see `scoring`), their `positive` scores with `weights` [ahead, n], a
pool's vectors [pool, d], `excluded` [n, pool], which is true where a pool item is no negative for that query,
and the pool's log-Q `correction` [pool]. They return the sum over queries.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recbole_guesr.sequence.scoring import attend, block_rows, score_all, score_pairs

# Far below any score, and finite, so that a target with no negative left has a loss of zero.
EXCLUDED_SCORE = -1e4


def next_item_loss(
    loss: Callable[..., Tensor],
    queries: Tensor,
    targets: Tensor,
    weights: Tensor,
    pools: Tensor,
    excluded: Tensor,
    corrections: Tensor,
) -> Tensor:
    """The mean `loss`, where equal runs of the queries each have a pool. -> [].

    Query i also predicts target i + k, with weight `weights[k, i]`. `targets` is [n, d], `pools` is
    [pools * pool, d] and `corrections` is [pools, pool].
    """
    positive = torch.stack([score_pairs(queries, targets.roll(-k, dims=0)) for k in range(len(weights))])
    sizes = [len(run) for run in excluded.tensor_split(len(corrections))]
    runs = [each.split(sizes, dim=1) for each in (queries, positive, weights)]
    parts = zip(*runs, pools.chunk(len(sizes)), excluded.split(sizes), corrections, strict=True)
    return torch.stack([loss(*part) for part in parts]).sum() / len(targets)


def binary_cross_entropy(
    queries: Tensor, positive: Tensor, weights: Tensor, pool: Tensor, excluded: Tensor, _correction: Tensor
) -> Tensor:
    """Eq. 8 on logits. A target's negatives together weigh as much as one. -> []."""
    negative = functional.softplus(score_all(queries, pool).float()).masked_fill(excluded, 0)
    counts = (~excluded).sum(dim=1).clamp(min=1)
    return (weights * (functional.softplus(-positive) + negative.sum(dim=1) / counts)).sum()


def sampled_softmax(
    queries: Tensor, positive: Tensor, weights: Tensor, pool: Tensor, excluded: Tensor, correction: Tensor
) -> Tensor:
    """Cross-entropy of each positive against the pool, whose scores get the correction. -> []."""
    return _SampledSoftmax.apply(positive, queries, pool, weights, excluded, correction)


class _SampledSoftmax(torch.autograd.Function):
    """Finds the loss and its gradients together, a block of targets at a time, while it is in cache."""

    @staticmethod
    def forward(
        ctx: Any,
        positive: Tensor,
        queries: Tensor,
        pool: Tensor,
        weights: Tensor,
        excluded: Tensor,
        correction: Tensor,
    ) -> Tensor:
        losses = torch.empty_like(positive)
        query_grad = torch.empty_like(queries)
        pool_grad = torch.zeros_like(pool, dtype=positive.dtype)
        correction = correction.to(pool.dtype)
        step = block_rows(len(pool), pool.device)
        for start in range(0, len(excluded), step):
            block = slice(start, start + step)
            offsets = excluded[block].view(torch.uint8).to(pool.dtype)
            torch.add(correction, offsets, alpha=EXCLUDED_SCORE, out=offsets)
            losses[:, block], query_grad[:, block], grad = _softmax_block(
                positive[:, block], weights[:, block], queries[:, block], pool, offsets
            )
            pool_grad += grad
        ctx.save_for_backward(weights * torch.expm1(-losses), query_grad, pool_grad)
        return (weights * losses).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * grads[0] for grad in ctx.saved_tensors), None, None, None


def _softmax_block(
    positive: Tensor, weights: Tensor, queries: Tensor, pool: Tensor, offsets: Tensor
) -> tuple[Tensor, ...]:
    """Losses [ahead, n], and the weighted gradients for `queries` and `pool`. Overwrites `offsets`."""
    base, gaps = queries[0], queries[1:].flatten(0, 1)
    gap_scores = (gaps @ pool.T).view(-1, *offsets.shape).requires_grad_()
    with torch.enable_grad():
        attended = attend(gap_scores)
    scores = offsets.add_(attended).addmm_(base, pool.T)
    peak = scores.amax(dim=1)
    odds = scores.sub_(peak[:, None]).exp_()
    total = odds.sum(dim=1).float()
    margins = total.log() + peak - positive
    score_grad = odds.mul_(((weights * margins.sigmoid()).sum(dim=0) / total).to(odds.dtype)[:, None])
    gap_grad = torch.autograd.grad(attended, gap_scores, score_grad)[0].flatten(0, 1)
    query_grad = torch.cat([score_grad @ pool, gap_grad @ pool]).view_as(queries)
    return functional.softplus(margins), query_grad, (score_grad.T @ base).addmm_(gap_grad.T, gaps)
