import pytest
import torch
from torch.nn import functional

from recbole_guesr.sequence import scoring
from recbole_guesr.sequence.losses import binary_cross_entropy, mean_over_pools, sampled_softmax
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


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_fused_softmax_and_its_gradients_equal_autograd(n_interests, dtype, tolerance):
    tensors, excluded = example(n_interests)
    interests, users, targets, pool = tensors
    correction = torch.rand(7)
    negative = (slow_scores(interests, users, pool) + correction).masked_fill(excluded, -torch.inf)
    logits = torch.cat([slow_scores(interests, users, targets).diagonal()[:, None], negative], dim=1)
    expected = functional.cross_entropy(logits, torch.zeros(11, dtype=torch.long))
    queries = to_queries(interests, users).to(dtype)
    actual = sampled_softmax(queries, targets.to(dtype), pool.to(dtype), excluded, correction)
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
    actual = binary_cross_entropy(to_queries(interests, users), targets, pool, excluded, None)
    torch.testing.assert_close(actual, torch.stack(rows).mean().float())


def test_each_run_of_targets_meets_its_own_pool(n_interests):
    (interests, users, targets, _), excluded = example(n_interests)
    queries, pools, corrections = to_queries(interests, users), torch.randn(3, 7, 4), torch.rand(3, 7)
    alone = [
        sampled_softmax(queries[:, [n]], targets[[n]], pools[n // 4], excluded[[n]], corrections[n // 4])
        for n in range(11)
    ]
    actual = mean_over_pools(sampled_softmax, queries, targets, pools.flatten(0, 1), excluded, corrections)
    torch.testing.assert_close(actual, torch.stack(alone).mean())
