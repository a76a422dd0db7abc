import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recbole_guesr.graph import attribute_layer
from recbole_guesr.graph.sums import weighted_sums


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 70))
def test_sums_and_their_gradients_equal_plain_indexing(lines, width, size):
    torch.manual_seed(0)
    table, shares = (
        torch.randn(6, size, requires_grad=True),
        torch.randn(lines, width).relu().requires_grad_(),
    )
    members, grad = torch.randint(6, (lines, width)), torch.randn(lines, size)
    results = weighted_sums(table, members, shares), (table[members] * shares[..., None]).sum(dim=1)
    fast, slow = ([each, *torch.autograd.grad(each, (table, shares), grad)] for each in results)
    torch.testing.assert_close(fast, slow)


def test_an_item_gets_the_mean_of_its_commonest_attribute_values(monkeypatch):
    monkeypatch.setattr(attribute_layer, "MAX_VALUES", 2)
    held = sparse.csr_matrix(np.array([[0, 0, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]], np.float32))
    layer = attribute_layer.AttributeLayer(held, 4)
    _, second, third = layer.embedding.weight
    expected = torch.stack([0 * third, (second + third) / 2, (second + third) / 2, third])
    torch.testing.assert_close(layer(torch.arange(4)), expected)
