import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.ranking import Filter, hit_table, top_k


@given(st.integers(1, 3000), st.integers(1, 25), st.sampled_from([2, 5, 300, 10**6]), st.integers(0, 99))
def test_top_k_equals_a_stable_full_sort(width, k, levels, seed):
    scores = torch.randint(levels, (4, width), generator=torch.Generator().manual_seed(seed)).float()
    scores[scores == 0] = -torch.inf
    values, columns = top_k(scores, k)
    expected, order = (each[:, :k] for each in scores.sort(descending=True, stable=True))
    assert torch.equal(values, expected)
    assert torch.equal(columns[values.isfinite()], order[values.isfinite()])
    assert torch.equal(scores.gather(1, columns), values)
    assert all(len(set(row)) == len(row) for row in columns.tolist())


def test_hidden_items_are_no_hits_even_in_a_short_list():
    scores = torch.tensor([[-torch.inf, 3.0, -torch.inf, 1.0], [-torch.inf, 1.0, 2.0, 3.0]])
    table = hit_table(scores, torch.tensor([0, 0, 1]), torch.tensor([2, 3, 1]), k=5)
    assert table.tolist() == [[0, 1, 0, 0, 0, 2], [0, 0, 1, 0, 0, 1]]


@given(st.integers(0, 99), st.booleans(), st.integers(1, 30))
def test_every_way_through_a_filter_equals_a_plain_loop(seed, allows, k):
    torch.manual_seed(seed)
    scores, hidden = torch.randint(5, (6, 20)).float(), torch.rand(6, 20) < 0.2
    allowed = torch.arange(0, 20, 2) if allows else None
    confined = {1: torch.arange(5), 4: torch.arange(8, 20), 5: torch.arange(0)}
    rows = np.array([0, 2, 4, 5])
    rules = Filter(hidden.nonzero().unbind(1), torch.tensor([0, 10]), allowed, confined)[rows]

    def is_open(row, item):
        barred = hidden[row, item] or item in (0, 10) or (allows and item % 2)
        return not barred and item in confined.get(row, range(20))

    ranked = {row: sorted(range(20), key=lambda item: -scores[row, item]) for row in rows.tolist()}
    expected = [[item for item in items if is_open(row, item)][:k] for row, items in ranked.items()]
    for lists in (
        rules.best(scores[rows], k),
        top_k(rules.hide(scores[rows]), k),
        rules.best_of(torch.arange(20).expand(4, -1), scores[rows], k),
    ):
        assert [items[values.isfinite()].tolist() for values, items in zip(*lists, strict=True)] == expected
