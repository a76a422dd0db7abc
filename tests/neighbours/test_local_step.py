import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from recbole_guesr.neighbours import local_step
from recbole_guesr.neighbours.chromosome import pair_share
from recbole_guesr.neighbours.local_step import move_users, useful_neighbours
from recbole_guesr.neighbours.settings import GACFSettings
from tests.neighbours import reference
from tests.neighbours.reference import make, planted_table, random_table, sparse

seeds = st.integers(0, 10_000)


def plain_moves(labels, links, s, rng):
    """Tries every move on a copy, and adds up the whole partition's worth."""
    price = links.sum() / len(labels) ** 2

    def worth(tried):
        together = np.triu(tried[:, None] == tried, 1)
        return (links - price)[together].sum()

    for turn in range(1, s.local_rounds + 1):
        price, refused = price if turn < s.local_rounds else 0, False
        for user in rng.permutation(len(labels)):
            if (labels == labels[user]).sum() > s.min_cluster_size:
                tries = [labels] + [np.where(np.arange(len(labels)) == user, to, labels) for to in range(3)]
                labels = max((t for t in tries if pair_share(np.bincount(t)) <= s.max_pair_share), key=worth)
                refused |= worth(labels) < max(map(worth, tries))
        price *= 2 ** ((1 if refused else -1) / turn**0.5)
    return labels


@given(
    seed=seeds,
    local_rounds=st.integers(0, 4),
    min_cluster_size=st.integers(1, 4),
    max_pair_share=st.sampled_from([3 / 11, 0.3, 0.4, 1.0]),
)
def test_moves_equal_a_plain_loop_and_keep_the_limits(seed, **changes):
    rng, settings = np.random.default_rng(seed), make(GACFSettings, **changes)
    links, start = np.triu(rng.random((12, 12)) ** 4, 1), rng.permutation(12) % 3
    links += links.T
    moved = move_users(start, csr_array(links), settings, np.random.default_rng(seed))
    assert moved.tolist() == plain_moves(start, links, settings, np.random.default_rng(seed)).tolist()
    assert pair_share(np.bincount(moved)) <= settings.max_pair_share
    assert np.bincount(moved, minlength=3).min() >= settings.min_cluster_size


@pytest.mark.parametrize("rated", [True, False])
def test_a_users_demand_is_divided_among_their_nearest_neighbours(rated, monkeypatch):
    monkeypatch.setattr(local_step, "LINKS_PER_USER", 3)
    table, s, shares = random_table(0), make(GACFSettings), np.zeros((14, 14))
    profiles = table - reference.baseline_table(table, s) if rated else table * 0 + 1
    measure, power = ("pearson", s.amplification) if rated else ("cosine", 1)
    for user, row in enumerate(profiles):
        found = reference.neighbours(
            profiles, row, user, [True] * 14, [0] * 14, measure, s.shrinkage, "fixed", 3, ~np.isnan(table)
        )
        demand = np.isfinite(row).sum() if rated else 1
        for other, value in found:
            shares[user, other] = demand * value**power / sum(v**power for _, v in found)
    assert useful_neighbours(sparse(table), s, rated).toarray() == pytest.approx(shares + shares.T, abs=1e-3)


@pytest.mark.parametrize("rated", [True, False])
def test_users_who_start_anywhere_end_in_their_planted_groups(rated):
    (table, groups), settings = planted_table(), make(GACFSettings)
    links = useful_neighbours(sparse(table), settings, rated)
    labels = move_users(np.arange(60) % 3, links, settings, np.random.default_rng(0))
    assert adjusted_rand_score(groups, labels) == 1
