import pytest
import torch

from recbole_guesr.sequence.kernels.catalogue import catalogue_scores
from recbole_guesr.sequence.scoring import score_all


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("interests", "n", "n_items", "size"), [(1, 12, 5, 3), (2, 61, 4_100, 64), (3, 14, 64, 9)]
)
def test_the_kernel_gives_the_scores_of_the_equation(monkeypatch, threads, interests, n, n_items, size):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    torch.manual_seed(0)
    queries, vectors = torch.randn(interests, n, size), 0.3 * torch.randn(n_items, size)
    torch.testing.assert_close(
        catalogue_scores(queries, vectors), score_all(queries, vectors), atol=2e-5, rtol=0
    )
