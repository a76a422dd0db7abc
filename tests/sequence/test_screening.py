import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.ranking import Filter, top_k
from recbole_guesr.sequence import screening
from recbole_guesr.sequence.scoring import score_all


@pytest.fixture(params=[torch.bfloat16, torch.float32], autouse=True, scope="module")
def coarse_type(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screening, "product_dtype", lambda *_: request.param)
        patch.setattr(screening, "_PRODUCTS_AT_ONCE", 1)
        yield


@given(
    st.integers(1, 4),
    st.sampled_from([2, 30, 2048, 5000]),
    st.integers(1, 128),
    st.sampled_from([0, 0.003, 1]),
    st.sampled_from([0, 0.1, 0.99]),
)
def test_lists_equal_those_of_every_exact_score(interests, n_items, k, spread, hidden_share):
    """With a small spread, bfloat16 cannot tell the items apart."""
    torch.manual_seed(0)
    queries, vectors = torch.randn(interests, 40, 8), torch.randn(8) + spread * torch.randn(n_items, 8)
    hidden, excluded = (torch.rand(40, n_items) < hidden_share).nonzero().unbind(1), torch.tensor([0, 1])
    scores = score_all(queries, vectors)
    scores[hidden] = scores[:, excluded] = -torch.inf
    found = screening.Screen(vectors).best(queries, Filter(hidden, excluded), k)
    expected = top_k(torch.nn.functional.pad(scores, (0, k), value=-torch.inf), k).scores
    torch.testing.assert_close(found.scores, expected, atol=2e-5, rtol=0)
    torch.testing.assert_close(scores.gather(1, found.items), expected, atol=2e-5, rtol=0)
    assert all(len(row[row > 0].unique()) == len(row[row > 0]) for row in found.items)


def test_weights_that_are_not_finite_give_no_item_outside_the_catalogue():
    queries, vectors = torch.randn(2, 4, 8), torch.randn(300, 8)
    queries[:, 1] = vectors[7] = torch.nan
    assert screening.Screen(vectors).best(queries, Filter(), 5).items.max() < 300


@pytest.mark.parametrize("k", [1, 5, 50])
def test_equal_items_come_in_the_order_of_their_numbers(k):
    torch.manual_seed(0)
    queries, vectors = torch.randn(2, 6, 8), torch.randn(150, 8)
    kinds = torch.randint(150, (5000,))
    expected = score_all(queries, vectors)[:, kinds[1:]].sort(descending=True, stable=True).indices + 1
    assert torch.equal(screening.Screen(vectors[kinds]).best(queries, Filter(), k).items, expected[:, :k])
