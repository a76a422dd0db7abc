from types import SimpleNamespace

import faiss
import numpy as np
import pandas as pd
import pytest
import torch

from recbole_guesr import UserError, load
from recbole_guesr.data.queries import Queries
from recbole_guesr.ranking import Filter
from recbole_guesr.sequence.scoring import score_catalogue, to_queries
from recbole_guesr.serving.retrieval import ApproximateIndex
from recbole_guesr.serving.search import rank_exactly
from tests.serving.conftest import NETWORK

ITEMS, QUERIES = 3_000, 12
EVERY_CELL = 10**6


def random_scorer(n_interests):
    """User q has interests[:, q]. `scored` lists the users for whom every item was scored."""
    random = torch.Generator().manual_seed(n_interests)
    vectors, users = torch.randn(ITEMS, 8, generator=random), torch.randn(QUERIES, 8, generator=random)
    # Short interests are averaged rather than chosen between, so the best item may top neither's list.
    interests = 0.3 * torch.randn(n_interests, QUERIES, 8, generator=random)
    scored = []

    def encode(queries):
        return interests[:, queries.users], 0.1 * users[queries.users]

    def scores(queries):
        scored.extend(queries.users)
        return score_catalogue(to_queries(*encode(queries)), vectors)

    return SimpleNamespace(item_vectors=vectors, encode=encode, scores=scores, scored=scored)


def having_seen_their_best(scorer, count):
    users = np.arange(QUERIES)
    seen = scorer.scores(SimpleNamespace(users=users)).topk(count).indices
    return Queries(users, seen.flatten().numpy(), np.arange(QUERIES + 1) * count)


def both_ways(scorer, queries, probes, k, flat=False):
    rules = Filter((torch.tensor(queries.owners()), torch.tensor(queries.items)), torch.arange(0, ITEMS, 7))
    exact = rank_exactly(scorer.scores, ITEMS, queries, rules, k)
    scorer.scored.clear()
    search = ApproximateIndex(scorer, probes)
    if flat:
        search.index = faiss.IndexFlatIP(scorer.item_vectors.shape[1])
        search.index.add(scorer.item_vectors.numpy())
    return search.best(queries, rules, k), exact


@pytest.mark.parametrize("n_interests", [1, 2, 4])
@pytest.mark.parametrize("seen", [1, 70])
def test_on_an_exact_index_the_candidates_hold_the_exact_top_k(n_interests, seen):
    scorer = random_scorer(n_interests)
    found, exact = both_ways(scorer, having_seen_their_best(scorer, seen), EVERY_CELL, 10, flat=True)
    assert torch.equal(found.items, exact.items)
    torch.testing.assert_close(found.scores, exact.scores)
    assert len(scorer.scored) < QUERIES / 2


def test_searching_every_cell_finds_nearly_all_of_the_top_k():
    scorer = random_scorer(1)
    found, exact = both_ways(scorer, having_seen_their_best(scorer, 1), EVERY_CELL, 10)
    assert (found.items[:, :, None] == exact.items[:, None]).sum() >= 0.95 * exact.items.numel()


def test_few_cells_miss_items_but_never_misscore_one():
    scorer = random_scorer(2)
    queries = having_seen_their_best(scorer, 3)
    found, exact = both_ways(scorer, queries, 1, 10)
    assert not torch.equal(found.items, exact.items)
    torch.testing.assert_close(found.scores, scorer.scores(queries).gather(1, found.items))


@pytest.mark.parametrize("k", [300, 2_000])
def test_a_list_that_the_cells_cannot_fill_is_made_exactly(k):
    scorer = random_scorer(2)
    found, exact = both_ways(scorer, having_seen_their_best(scorer, 3), 1, k)
    assert torch.equal(found.items, exact.items)


@pytest.mark.parametrize("rules", [{}, {"k": 999}, {"allow": ["i1", "i30"]}, {"exclude_seen": False}])
def test_a_tiny_catalogue_gets_the_exact_lists(rules, trained):
    path, _ = trained("GUESR")
    exact, approximate = (
        load(path, index=index).recommend(["u1", "one"], **rules) for index in ("exact", "approximate")
    )
    pd.testing.assert_frame_equal(approximate, exact, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("UserKNN", {"index": "approximate"}, "Only GUESR"),
        ("GUESR", {"index": "fast"}, "exact or approximate"),
        ("GUESR", {"probes": 4}, "approximate only"),
        ("GUESR", {"index": "approximate", "probes": 0}, "probes=0"),
    ],
)
def test_a_wrong_choice_of_index_is_explained(name, options, message, trained):
    with pytest.raises(UserError, match=message):
        load(trained(name)[0], **options)


def test_macos_searches_exactly_and_never_builds_a_faiss_index(trained, monkeypatch):
    path, _ = trained(NETWORK)
    monkeypatch.setattr("recbole_guesr.serving.loading.FEWEST_INDEXED", 0)
    monkeypatch.setattr("recbole_guesr.serving.loading.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("recbole_guesr.serving.retrieval.ApproximateIndex", None)
    with pytest.warns(UserWarning, match="macOS"):
        model = load(path, index="approximate")
    assert model.recommend("u1").equals(load(path).recommend("u1"))
