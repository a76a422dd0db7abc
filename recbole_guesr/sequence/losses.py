"""Next-item losses over a shared pool of negatives.

Both take queries [interests, n, d] (see `scoring`), the vectors of the targets [n, d] and the pool [pool, d],
`excluded` [n, pool], which is true where a pool item is no negative for that target, and the pool's log-Q
`correction` [pool].
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recbole_guesr.sequence.scoring import attend, block_rows, score_all, score_pairs

# Far below any score, and finite, so that a target with no negative left has a loss of zero.
EXCLUDED_SCORE = -1e4


def mean_over_pools(
    loss: Callable[..., Tensor],
    queries: Tensor,
    targets: Tensor,
    pools: Tensor,
    excluded: Tensor,
    corrections: Tensor,
) -> Tensor:
    """`loss` where equal runs of the targets each have a pool. [pools * pool, d], [pools, pool] -> []."""
    sizes = [len(run) for run in excluded.tensor_split(len(corrections))]
    runs = (queries.split(sizes, dim=1), targets.split(sizes), pools.chunk(len(sizes)), excluded.split(sizes))
    losses = torch.stack([loss(*run) for run in zip(*runs, corrections, strict=True)])
    return (losses * losses.new_tensor(sizes)).sum() / len(targets)


def binary_cross_entropy(
    queries: Tensor, targets: Tensor, pool: Tensor, excluded: Tensor, _correction: Tensor
) -> Tensor:
    """Eq. 8 on logits. A target's negatives together weigh as much as one. -> []."""
    negative = functional.softplus(score_all(queries, pool).float()).masked_fill(excluded, 0)
    counts = (~excluded).sum(dim=1).clamp(min=1)
    return (functional.softplus(-score_pairs(queries, targets)) + negative.sum(dim=1) / counts).mean()


def sampled_softmax(
    queries: Tensor, targets: Tensor, pool: Tensor, excluded: Tensor, correction: Tensor
) -> Tensor:
    """Cross-entropy of each target against the pool, whose scores get the correction. -> []."""
    return _SampledSoftmax.apply(score_pairs(queries, targets), queries, pool, excluded, correction)


class _SampledSoftmax(torch.autograd.Function):
    """Finds the loss and its gradients together, a block of targets at a time, while it is in cache."""

    @staticmethod
    def forward(
        ctx: Any, positive: Tensor, queries: Tensor, pool: Tensor, excluded: Tensor, correction: Tensor
    ) -> Tensor:
        losses = torch.empty_like(positive)
        query_grad = torch.empty_like(queries)
        pool_grad = torch.zeros_like(pool, dtype=positive.dtype)
        correction = correction.to(pool.dtype)
        step = block_rows(len(pool), pool.device)
        for start in range(0, len(positive), step):
            block = slice(start, start + step)
            offsets = excluded[block].view(torch.uint8).to(pool.dtype)
            torch.add(correction, offsets, alpha=EXCLUDED_SCORE, out=offsets)
            losses[block], query_grad[:, block], grad = _softmax_block(
                positive[block], queries[:, block], pool, offsets
            )
            pool_grad += grad
        ctx.save_for_backward(torch.expm1(-losses), query_grad, pool_grad)
        return losses.mean()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        scale = grads[0] / len(ctx.saved_tensors[0])
        return *(grad * scale for grad in ctx.saved_tensors), None, None


def _softmax_block(positive: Tensor, queries: Tensor, pool: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    """Losses [n], and the gradients of their sum for `queries` and `pool`. Overwrites `offsets` [n, pool]."""
    base, gaps = queries[0], queries[1:].flatten(0, 1)
    gap_scores = (gaps @ pool.T).view(-1, *offsets.shape).requires_grad_()
    with torch.enable_grad():
        attended = attend(gap_scores)
    scores = offsets.add_(attended).addmm_(base, pool.T)
    peak = torch.maximum(scores.amax(dim=1), positive.to(scores.dtype))
    odds = scores.sub_(peak[:, None]).exp_()
    total = odds.sum(dim=1) + (positive - peak).exp()
    score_grad = odds.mul_(total.reciprocal().to(odds.dtype)[:, None])
    gap_grad = torch.autograd.grad(attended, gap_scores, score_grad)[0].flatten(0, 1)
    query_grad = torch.cat([score_grad @ pool, gap_grad @ pool]).view_as(queries)
    return total.log() + peak - positive, query_grad, (score_grad.T @ base).addmm_(gap_grad.T, gaps)
