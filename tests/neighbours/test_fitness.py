import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.neighbours.chromosome import Clusters
from recbole_guesr.neighbours.fitness import Fitness, centre_diversity, draw_folds, group_precision
from recbole_guesr.neighbours.held_out import HeldOutItems, HeldOutRatings
from recbole_guesr.neighbours.settings import GACFSettings, KNNSettings
from tests.neighbours import reference
from tests.neighbours.reference import make, random_table, sparse

seeds = st.integers(0, 10_000)
neighbourhoods = st.sampled_from(["per_item", "fixed"])


def without(table, cells):
    users, items = (axis[cells] for axis in np.nonzero(~np.isnan(table)))
    rest = table.copy()
    rest[users, items] = np.nan
    return rest, users, items


def plain_partition(table, clusters):
    points, labels = np.nan_to_num(table), dict(zip(clusters.centres, itertools.count()))
    for label, (centre, size) in enumerate(zip(*clusters, strict=True)):
        free = [user for user in range(len(table)) if user not in labels]
        free.sort(key=lambda user: math.dist(points[user], points[centre]))
        labels |= dict.fromkeys(free[: size - 1], label)
    return np.array([labels[user] for user in range(len(table))])


@given(seed=seeds, neighbourhood=neighbourhoods, cluster_weights=st.sampled_from(["equal", "ratings"]))
def test_fitness_equals_a_plain_loop(seed, **changes):
    table, clusters = random_table(seed), Clusters(centres=(3, 0, 9), sizes=(6, 3, 5))
    settings = make(
        GACFSettings, similarity="euclidean", n_neighbours=2, unit_vectors=False, n_components=None,
        diversity_weight=1, fitness_rows=25, **changes,
    )  # fmt: skip
    errors, diversities = {}, []
    for cells in draw_folds(sparse(table).nnz, 25, np.random.default_rng(seed)):
        rest, users, items = without(table, cells)
        labels, points = plain_partition(rest, clusters), np.nan_to_num(rest)
        predictions = reference.predict(rest, labels, settings, users, items)
        for user, error in zip(users, np.abs(predictions - table[users, items]), strict=True):
            errors.setdefault(labels[user] if settings.cluster_weights == "equal" else 0, []).append(error)
        pairs = itertools.combinations(points[list(clusters.centres)], 2)
        diversities.append(sum(1 - 1 / (1 + math.dist(a, b)) for a, b in pairs) / (3 * 2))
    error = np.mean([np.mean(group) for group in errors.values()])
    expected = np.nanmax(table) - np.nanmin(table) - error + np.mean(diversities)
    assert Fitness(sparse(table), settings, True, seed)(clusters) == pytest.approx(expected, abs=1e-4)


@given(seed=seeds, rank_neighbourhood=neighbourhoods, rank_neighbours=st.integers(1, 6))
def test_ranking_error_equals_a_plain_loop(seed, **changes):
    table, settings, rng = (
        random_table(seed, density=0.4),
        make(KNNSettings, **changes),
        np.random.default_rng(seed),
    )
    cells, labels = np.arange(0, sparse(table).nnz, 5), rng.integers(2, size=len(table))
    held_out = HeldOutItems(sparse(table), cells, settings, 10_000, rng)
    rest, users, positives = without(table, cells)
    assert held_out.items[:, 0].tolist() == positives.tolist()
    for user, items, error in zip(users, held_out.items, held_out.errors(labels), strict=True):
        own, *others = (reference.votes(rest, rest[user], labels, settings, user, item) for item in items)
        rivals = np.array(others)[np.isnan(table[user, items[1:]])]
        # Scores that are equal on paper can differ in the last bit, so such a pair may count either way.
        certain, possible = (rivals > own + 1e-5).sum(), (rivals > own - 1e-5).sum()
        both_zero = (rivals == 0).sum() / 2 if own == 0 else 0
        assert certain + both_zero <= error * len(others) <= possible - both_zero


def test_a_held_out_rating_does_not_shape_its_own_prediction():
    table, settings, labels = random_table(0), make(KNNSettings), np.zeros(14, np.int32)
    errors = []
    for rating in (10, 20):
        matrix = sparse(table)
        matrix.data[7] = rating
        errors.append(HeldOutRatings(matrix, np.array([7, 30]), settings, 10_000).errors(labels))
    assert errors[1] - errors[0] == pytest.approx([10, 0], abs=1e-6)


def test_the_smallest_budget_is_still_exact_for_one_cluster():
    matrix, settings, labels = (
        sparse(random_table(1)),
        make(KNNSettings, n_neighbours=3),
        np.zeros(14, np.int32),
    )
    small, large = (HeldOutRatings(matrix, np.arange(0, 60, 6), settings, budget) for budget in (1, 10_000))
    assert np.array_equal(small.errors(labels), large.errors(labels))


def test_equal_weights_reward_a_tiny_easy_cluster():
    errors, clusters = np.array([1.0, 1, 1, 0]), np.array([0, 0, 0, 2])
    assert group_precision(errors, clusters, 4, "equal") == 3.5
    assert group_precision(errors, clusters, 4, "ratings") == 3.25


def test_diversity_is_at_most_a_half_as_printed():
    assert centre_diversity(np.eye(4)) == 0.5
    assert centre_diversity(np.ones((4, 4))) == centre_diversity(np.ones((1, 1))) == 0


@given(n_cells=st.integers(2, 500), wanted=st.integers(1, 600))
def test_folds_are_disjoint_and_leave_nine_tenths(n_cells, wanted):
    folds = draw_folds(n_cells, wanted, np.random.default_rng(0))
    assert len(set(np.concatenate(folds))) == sum(map(len, folds)) == min(wanted, n_cells)
    assert all(0 < len(fold) <= math.ceil(n_cells / 10) for fold in folds)
