import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.ranking import hit_table, top_k


@given(st.integers(1, 3000), st.integers(1, 25), st.integers(2, 10**6), st.integers(0, 99))
def test_top_k_equals_a_full_sort(width, k, levels, seed):
    scores = torch.randint(levels, (4, width), generator=torch.Generator().manual_seed(seed)).float()
    scores[scores == 0] = -torch.inf
    values, columns = top_k(scores, k)
    assert torch.equal(values, scores.sort(descending=True).values[:, :k])
    assert torch.equal(scores.gather(1, columns), values)
    assert all(len(set(row)) == len(row) for row in columns.tolist())


def test_hidden_items_are_no_hits_even_in_a_short_list():
    scores = torch.tensor([[-torch.inf, 3.0, -torch.inf, 1.0], [-torch.inf, 1.0, 2.0, 3.0]])
    table = hit_table(scores, torch.tensor([0, 0, 1]), torch.tensor([2, 3, 1]), k=5)
    assert table.tolist() == [[0, 1, 0, 0, 0, 2], [0, 0, 1, 0, 0, 1]]
