from itertools import product

import pytest
import torch
from torch.nn import functional

from recbole_guesr.sequence import scoring
from recbole_guesr.sequence.losses import binary_cross_entropy, next_item_loss, sampled_softmax
from recbole_guesr.sequence.scoring import score_catalogue, score_pairs, to_queries

pytestmark = pytest.mark.parametrize("n_interests", [1, 2, 4])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scoring, "CPU_BLOCK_SCORES", 30)
    torch.manual_seed(0)


def slow_scores(interests, users, vectors):
    """Eq. 6 as printed. -> [n, items]."""
    attention = torch.einsum("rnd,vd->rnv", interests, vectors).softmax(dim=0)
    preference = torch.einsum("rnv,rnd->nvd", attention, interests) + users[:, None]
    return (preference * vectors).sum(dim=-1)


def example(n_interests):
    """Interests, users, targets and pool; then the mask, which leaves one target no negative."""
    tensors = [
        torch.randn(shape, requires_grad=True) for shape in [(n_interests, 11, 4), (11, 4), (11, 4), (7, 4)]
    ]
    excluded = torch.rand(11, 7) < 0.3
    excluded[0] = True
    return tensors, excluded


def test_scores_equal_equation_6(n_interests):
    (interests, users, vectors, _), _ = example(n_interests)
    expected, queries = slow_scores(interests, users, vectors), to_queries(interests, users)
    torch.testing.assert_close(score_catalogue(queries, vectors), expected)
    torch.testing.assert_close(score_pairs(queries, vectors), expected.diagonal())


@pytest.mark.parametrize("on_cpu", [True, False], ids=["kernels", "any device"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.04)])
def test_softmax_and_its_gradients_equal_a_loop(n_interests, dtype, tolerance, on_cpu, monkeypatch):
    """Two pools, for the first six queries and the last five, and three positives for each query."""
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu)
    tensors, excluded = example(n_interests)
    interests, users, targets, pools = tensors = [*tensors[:3], torch.randn(14, 4, requires_grad=True)]
    corrections, weights = torch.rand(2, 7), torch.rand(3, 11)
    positive, negative = (slow_scores(interests, users, each) for each in (targets, pools))
    expected = 0
    for n, ahead in product(range(11), range(3)):
        rivals = (negative[n].view(2, 7) + corrections)[n // 6, ~excluded[n]]
        logits = torch.cat([positive[n, [(n + ahead) % 11]], rivals])
        expected = expected + weights[ahead, n] * functional.cross_entropy(logits, torch.tensor(0)) / 11
    queries = to_queries(interests, users).to(dtype)
    actual = next_item_loss(
        sampled_softmax, queries, targets.to(dtype), weights, pools.to(dtype), excluded, corrections
    )
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(3 * actual, tensors)],
        [expected, *torch.autograd.grad(3 * expected, tensors)],
        atol=tolerance,
        rtol=tolerance,
    )


def test_bce_equals_equation_8(n_interests):
    (interests, users, targets, pool), excluded = example(n_interests)
    positive = slow_scores(interests, users, targets).diagonal().double().sigmoid()
    negative = slow_scores(interests, users, pool).double().sigmoid()
    rows = [-positive[n].log() - (1 - negative[n][~excluded[n]]).log().mean().nan_to_num() for n in range(11)]
    actual = next_item_loss(
        binary_cross_entropy,
        to_queries(interests, users),
        targets,
        torch.ones(1, 11),
        pool,
        excluded,
        torch.rand(1, 7),
    )
    torch.testing.assert_close(actual, torch.stack(rows).mean().float())
