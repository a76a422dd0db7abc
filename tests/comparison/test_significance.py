import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from recbole_guesr.comparison.significance import difference, holm, ratio

USERS, TRIALS = 100, 1_000


def test_with_one_run_each_it_is_the_paired_t_test_from_either_side():
    """RecBole's significance_test.py asks only whether the winner is worse, and finds p near 1."""
    winner, loser = np.array([[0.5, 0.7, 0.6, 0.9, 0.8]]), np.array([[0.4, 0.4, 0.5, 0.6, 0.6]])
    assert stats.ttest_rel(winner[0], loser[0], alternative="less").pvalue > 0.99
    # The differences have mean .2 and standard deviation .1, so t = 2 * sqrt(5) with 4 degrees of freedom.
    assert difference(winner, loser).p == difference(loser, winner).p == pytest.approx(0.011056, abs=1e-6)
    interval = stats.ttest_rel(winner[0], loser[0]).confidence_interval()
    assert difference(winner, loser)[1:3] == pytest.approx(tuple(interval))


def test_where_only_the_seeds_vary_it_is_welchs_test_of_their_means():
    ours, theirs, users = np.array([0.5, 0.7, 0.6]), np.array([0.1, 0.4, 0.2, 0.5]), np.arange(9.0)
    expected = stats.ttest_ind(ours, theirs, equal_var=False).pvalue
    assert difference(ours[:, None] + users, theirs[:, None] + users).p == pytest.approx(expected)


@pytest.mark.parametrize(("differences", "p"), [([0, 0, 0], 1), ([1], 1), ([0.5, 0.5, 0.5], 0)])
def test_differences_without_spread_have_a_p_value(differences, p):
    assert difference(np.array([differences], float), np.zeros((1, len(differences)))).p == p


def hits(random, ease, rate, seeds, seed_spread):
    """Whether each run finds each user's target. A model suits some users, and some seeds are lucky."""
    chances = rate * ease * random.uniform(0.5, 1.5, USERS) + random.normal(0, seed_spread, (seeds, 1))
    return (random.random((seeds, USERS)) < chances).astype(float)


def simulated(seeds, other_seeds, seed_spread, gain):
    """Pairs of models' scores, with true means of .3 + `gain` and .3. One with one run is deterministic."""
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        ease = random.uniform(0.7, 1.3, USERS)
        yield (
            hits(random, ease, 0.3 + gain, seeds, seed_spread),
            hits(random, ease, 0.3, other_seeds, seed_spread if other_seeds > 1 else 0),
        )


@pytest.mark.parametrize(
    ("seeds", "other_seeds", "seed_spread", "least", "most"),
    [
        (3, 3, 0.08, 0.025, 0.065),
        (5, 5, 0.08, 0.025, 0.065),
        (3, 1, 0, 0.025, 0.065),
        (3, 1, 0.08, 0.025, 0.065),
        (3, 3, 0, 0.005, 0.05),  # cautious, since three seeds cannot show that none is lucky
        (3, 1, 0.15, 0.05, 0.1),  # the approximation's weak spot: three seeds hold nearly all the variance
    ],
)
def test_equal_models_are_seldom_told_apart(seeds, other_seeds, seed_spread, least, most):
    p_values = np.array([difference(*pair).p for pair in simulated(seeds, other_seeds, seed_spread, 0)])
    assert least < (p_values < 0.05).mean() < most


def test_a_test_over_users_alone_mistakes_lucky_seeds_for_a_better_model():
    means = ([each.mean(axis=0, keepdims=True) for each in pair] for pair in simulated(3, 3, 0.08, 0))
    assert np.mean([difference(*pair).p < 0.05 for pair in means]) > 0.2


@pytest.mark.parametrize(("seeds", "other_seeds", "seed_spread"), [(3, 3, 0.05), (3, 1, 0.08), (5, 5, 0)])
def test_the_intervals_cover_the_true_difference_and_the_true_ratio(seeds, other_seeds, seed_spread):
    covered = []
    for pair in simulated(seeds, other_seeds, seed_spread, 0.15):
        found, (_, low, high) = difference(*pair), ratio(*pair)
        covered.append([found.low < 0.15 < found.high, low < 1.5 < high])
    assert np.mean(covered, axis=0) == pytest.approx([0.955, 0.955], abs=0.03)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.floats(0.001, 0.999))
def test_holm_rejects_what_the_step_down_procedure_rejects(p_values, level):
    rejected = set()
    for step, test in enumerate(np.argsort(p_values)):
        if p_values[test] * (len(p_values) - step) > level:
            break
        rejected.add(test)
    assert set(np.flatnonzero(holm(np.array(p_values)) <= level)) == rejected
