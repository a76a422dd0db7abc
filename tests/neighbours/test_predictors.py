import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.neighbours import index
from recbole_guesr.neighbours.matrix import rating_matrix
from recbole_guesr.neighbours.predictors import POPULARITY_WEIGHT, ItemRanker, RatingPredictor
from recbole_guesr.neighbours.settings import KNNSettings
from tests.neighbours import reference
from tests.neighbours.reference import make, random_table, sparse

nan = np.nan
seeds = st.integers(0, 10_000)
neighbourhoods = st.sampled_from(["per_item", "fixed"])
PLAIN = {"similarity": "euclidean", "baseline": "user_mean", "amplification": 1, "damping": 0}


def shuffled_pairs(table, seed):
    return np.divmod(np.random.default_rng(seed).permutation(table.size)[:60], table.shape[1])


def predict_one(table, labels, user, item, **changes):
    predictor = RatingPredictor(
        sparse(np.array(table)), np.array(labels), make(KNNSettings, **PLAIN | changes)
    )
    return predictor.predict(np.array([user]), np.array([item]))[0]


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "euclidean"])
@given(
    seed=seeds,
    n_clusters=st.integers(1, 3),
    neighbourhood=neighbourhoods,
    n_neighbours=st.integers(1, 15),
    baseline=st.sampled_from(["biases", "user_mean"]),
    damping=st.sampled_from([0, 0.1]),
    max_raters=st.sampled_from([None, 8, 4]),
)
def test_predictions_equal_a_plain_loop(similarity, seed, n_clusters, **changes):
    table = random_table(seed)
    labels = np.random.default_rng(seed).integers(n_clusters, size=len(table))
    settings = make(KNNSettings, similarity=similarity, shrinkage=3, **changes)
    users, items = shuffled_pairs(table, seed)
    predicted = RatingPredictor(sparse(table), labels, settings).predict(users, items)
    assert predicted == pytest.approx(reference.predict(table, labels, settings, users, items), abs=1e-3)


@given(
    seed=seeds,
    n_clusters=st.integers(1, 3),
    rank_similarity=st.sampled_from(["cosine", "euclidean"]),
    rank_neighbourhood=neighbourhoods,
    rank_neighbours=st.integers(1, 15),
    max_raters=st.sampled_from([None, 4, 2]),
)
def test_ranking_scores_equal_a_plain_loop(seed, n_clusters, **changes):
    table, histories = random_table(seed, density=0.3), random_table(seed + 1, density=0.3)
    labels = np.random.default_rng(seed).integers(n_clusters, size=len(table))
    settings, users = make(KNNSettings, **changes), np.array([5, 0, 5, 13])
    scores = ItemRanker(sparse(table), labels, settings).scores(sparse(histories)[users], users)
    votes = [[reference.votes(table, histories[u], labels, settings, u, i) for i in range(12)] for u in users]
    counts = (~np.isnan(table)).sum(axis=0)
    assert scores == pytest.approx(votes + POPULARITY_WEIGHT * counts / counts.max(), abs=1e-5)


def test_prediction_matches_one_worked_by_hand():
    # Distances 3 and 4 give weights 1/4 and 1/5; the neighbours' residuals are +1 and -1/3.
    table = [[1, 2, nan, nan], [1, 2, 3, nan], [1, 2, nan, 4]]
    assert predict_one(table, [0, 0, 0], 0, 2) == pytest.approx(1.5 + 1)
    table = [[1, 2, nan], [1, 2, 3], [1, 2, 4]]
    expected = 1.5 + (1 / 4 * 1 + 1 / 5 * 5 / 3) / (1 / 4 + 1 / 5)
    assert predict_one(table, [0, 0, 0], 0, 2) == pytest.approx(expected)


@pytest.mark.parametrize("neighbourhood", ["per_item", "fixed"])
def test_the_lower_user_id_wins_a_tie(neighbourhood):
    me, high, low = [3, 3, nan, nan], [3, 3, 4, 2], [3, 3, 2, 4]
    options = {"n_neighbours": 1, "neighbourhood": neighbourhood}
    assert predict_one([me, high, low], [0, 0, 0], 0, 2, **options) == 4
    assert predict_one([me, low, high], [0, 0, 0], 0, 2, **options) == 2


def test_an_item_nobody_in_the_cluster_rated_gets_the_baseline():
    table = [[2, 4, nan], [2, 4, nan], [1, 1, 5]]
    assert predict_one(table, [0, 0, 1], 0, 2) == pytest.approx(3)
    assert predict_one(table, [0, 0, 0], 0, 2) == 5  # 3 + 8/3, clipped


def test_an_unknown_user_gets_the_items_baseline_and_the_popular_items():
    table = np.array([[nan, nan, nan], [5, 1, nan], [5, nan, nan]])
    labels, settings = np.array([-1, 0, 0]), make(KNNSettings)
    liked, disliked, unrated = RatingPredictor(sparse(table), labels, settings).predict(
        np.zeros(3, int), np.arange(3)
    )
    assert liked > unrated > disliked
    assert unrated == pytest.approx(11 / 3)
    scores = ItemRanker(sparse(table), labels, settings).scores(sparse(table)[[0]], np.array([0]))[0]
    assert scores[0] > scores[1] > scores[2]


def test_a_history_in_no_cluster_is_compared_with_everybody():
    table = np.array([[nan, nan, nan], [1, 1, nan], [1, nan, 1]])
    ranker = ItemRanker(sparse(table), np.array([-1, 0, 1]), make(KNNSettings))
    scores = ranker.scores(sparse(np.array([[1, nan, nan]])), np.array([0]))
    assert scores[0, 1:] == pytest.approx([0.5**0.5] * 2, abs=1e-3)


def test_repeated_rows_are_averaged_and_a_zero_rating_is_kept():
    matrix = rating_matrix(np.array([1, 1, 0]), np.array([0, 0, 1]), np.array([2, 5, 0]), (2, 2))
    assert (matrix.nnz, matrix[1, 0]) == (2, 3.5)
    assert predict_one([[0, 4, nan], [0, 4, 0]], [0, 0], 0, 2) == pytest.approx(2 - 4 / 3)


def test_results_do_not_depend_on_the_block_size(monkeypatch):
    table, settings = random_table(0, whole=True), make(KNNSettings, n_neighbours=3)
    matrix, labels = sparse(table), np.arange(len(table)) % 2

    def results():
        ratings = RatingPredictor(matrix, labels, settings).predict(*shuffled_pairs(table, 0))
        return ratings, ItemRanker(matrix, labels, settings).scores(matrix, np.arange(len(table)))

    whole = results()
    monkeypatch.setattr(index, "BLOCK_KEYS", 7)
    for expected, blocked in zip(whole, results(), strict=True):
        assert np.array_equal(expected, blocked)


@pytest.mark.parametrize("n_users", [6_000, 24_000])
def test_an_item_that_everybody_has_leads_to_5000_users_however_many_there_are(n_users):
    users = np.arange(n_users)
    matrix = rating_matrix(users, np.zeros_like(users), np.ones(n_users), (n_users, 1))
    found = ItemRanker(matrix, np.zeros_like(users), make(KNNSettings)).index
    assert found.reach(matrix) == 5_000
    met = found.nearest_users(matrix[[3]], users[[3]], n_users).users
    assert len(set(met)) + index.listed_cells(matrix, 5_000, "cosine")[[3]].nnz == 5_000
    assert np.bincount(met * 4 // n_users) == pytest.approx([1_250] * 4, abs=3)
