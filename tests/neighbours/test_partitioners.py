import tracemalloc

import numpy as np
import pytest
from scipy.sparse import eye_array
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from recbole_guesr.errors import UserError
from recbole_guesr.neighbours import partitioners
from recbole_guesr.neighbours.matrix import pattern, rating_matrix
from recbole_guesr.neighbours.predictors import ItemRanker
from recbole_guesr.neighbours.settings import GACFSettings, KMeansSettings, PCAGAKMSettings
from tests.neighbours.reference import make, planted_table, random_table, sparse


def quiet(*_):
    pass


def genetic(matrix, rated=True, seed=0, **changes):
    return partitioners.genetic(matrix, make(GACFSettings, **changes), rated, seed, quiet)


def kmeans(matrix, seed=0, **changes):
    return partitioners.kmeans(matrix, make(KMeansSettings, **changes), seed)


def ga_kmeans(matrix, seed=0, **changes):
    return partitioners.ga_kmeans(matrix, make(PCAGAKMSettings, **changes), seed, quiet)


def test_the_search_finds_planted_groups_and_their_number_from_most_seeds():
    found = 0
    for seed in range(5):
        table, groups = planted_table(n_groups=4, seed=seed)
        labels = genetic(sparse(table), seed=seed, fitness_rows=400).labels
        found += labels.max() + 1 == 4 and adjusted_rand_score(groups, labels) > 0.75
    assert found >= 3


def test_without_ratings_the_search_keeps_planted_groups_apart():
    table, groups = planted_table()
    labels = genetic(pattern(sparse(table)), rated=False, fitness_rows=2000).labels
    assert homogeneity_score(groups, labels) > 0.75


def test_kmeans_from_searched_centres_finds_planted_groups():
    table, groups = planted_table(n_groups=6, group_size=10)
    assert adjusted_rand_score(groups, ga_kmeans(sparse(table), n_clusters=6, generations=30).labels) == 1


@pytest.mark.parametrize("n_components", [None, 4])
def test_kmeans_finds_two_planted_groups(n_components):
    table, groups = planted_table(n_groups=2)
    assert (
        adjusted_rand_score(groups, kmeans(sparse(table), n_clusters=2, n_components=n_components).labels)
        == 1
    )


@pytest.mark.parametrize(
    ("partitioner", "changes"), [(kmeans, {}), (ga_kmeans, {"generations": 2}), (genetic, {"generations": 2})]
)
def test_the_seed_decides_the_partition(partitioner, changes):
    matrix = sparse(random_table(0, n_users=60, n_items=30))
    first, again, other = (partitioner(matrix, seed=seed, **changes).labels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_users_without_rows_belong_to_no_cluster():
    table = random_table(0, n_users=5)
    table[[0, 3]] = np.nan
    assert partitioners.among_active(sparse(table), partitioners.one_cluster).labels.tolist() == [
        -1,
        0,
        0,
        -1,
        0,
    ]


def test_identical_users_share_one_cluster():
    assert partitioners.among_active(sparse(np.ones((30, 20))), kmeans).labels.tolist() == [0] * 30


@pytest.mark.parametrize("rated", [True, False])
def test_users_with_nothing_in_common_are_still_partitioned(rated):
    labels = genetic(eye_array(30, format="csr", dtype=np.float32), rated, generations=2).labels
    assert np.bincount(labels).min() >= 5


def test_memory_does_not_grow_with_the_pairs_of_users():
    n_users, rng = 20_000, np.random.default_rng(0)
    users = np.repeat(np.arange(n_users), 5)
    matrix = rating_matrix(users, rng.integers(5_000, size=len(users)), np.ones(len(users)), (n_users, 5_000))
    tracemalloc.start()
    labels = genetic(matrix, rated=False, generations=1, fitness_rows=2_000).labels
    ItemRanker(matrix, labels, make(GACFSettings)).scores(matrix[:200], np.arange(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_users**2 / 4


def test_kmeans_refuses_dense_vectors_that_would_exhaust_memory():
    with pytest.raises(UserError, match="Set n_components"):
        kmeans(eye_array(20_000, format="csr"), n_components=None)
