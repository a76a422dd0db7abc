import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.neighbours.genetic import Individual, crossover, fittest_by_niche, mutate, search
from recbole_guesr.neighbours.settings import GACFSettings
from tests.neighbours.reference import make


def run(fitness, seed=0, progress=lambda *_: None, **changes):
    settings, rng = make(GACFSettings, **{"patience": None} | changes), np.random.default_rng(seed)
    return search(lambda bits: (float(fitness(bits)), bits[0]), [8] * 10, settings, rng, progress)


@given(
    seed=st.integers(0, 1000),
    search=st.sampled_from(["genetic", "random"]),
    survivors=st.sampled_from(["niches", "children"]),
    population=st.integers(2, 7),
    mutation_rate=st.floats(0, 1),
    crossover_rate=st.floats(0, 1),
)
def test_the_best_fitness_never_falls(seed, **changes):
    seen = []

    def rugged(bits):
        seen.append(np.sin(bits @ np.arange(80) ** 2))
        return seen[-1]

    result = run(rugged, seed, generations=15, **changes)
    assert len(seen) == 16 * changes["population"]
    assert (np.diff(result.history) >= 0).all()
    assert max(seen) == result.history[-1] == rugged(result.best)


@pytest.mark.parametrize("survivors", ["niches", "children"])
def test_the_genetic_search_climbs_where_random_search_cannot(survivors):
    assert run(np.sum, mutation_rate=0.1, survivors=survivors).history[-1] >= 78
    assert run(np.sum, search="random", survivors=survivors).history[-1] < 65


@pytest.mark.parametrize(("quota", "expected"), [(1, [9, 5, 2]), (2, [9, 8, 5]), (3, [9, 8, 7])])
def test_a_niche_keeps_its_quota_and_copies_come_last(quota, expected):
    candidates = [Individual(*pair, None) for pair in [(8, 1), (9, 1), (2, 3), (9, 1), (7, 1), (5, 2)]]
    assert [each.fitness for each in fittest_by_niche(candidates, quota, 3)] == expected


def test_every_generation_is_reported():
    reports = []
    result = run(np.sum, progress=lambda *report: reports.append(report), generations=3)
    assert reports == list(enumerate(result.history))


@pytest.mark.parametrize(("late_gain", "generations"), [(0, 8), (1e-3, 8), (1e-2, 30)])
def test_the_search_ends_after_patience_generations_of_negligible_gain(late_gain, generations):
    calls = itertools.count()

    def levelling_off(_):
        generation = next(calls) // 20
        return min(generation, 5) + late_gain * generation / 3

    assert len(run(levelling_off, generations=30, patience=3).history) == generations + 1


def test_crossover_swaps_tails_at_one_point_at_its_rate():
    parents = np.tile([[0], [1]], (1000, 12)).astype(np.uint8)
    children = crossover(parents, 0.5, np.random.default_rng(0))
    switches = (children[:, 1:] != children[:, :-1]).sum(axis=1)
    assert (children[::2] + children[1::2] == 1).all()
    assert switches.max() == 1
    assert switches.mean() == pytest.approx(0.5, abs=0.05)


def test_mutation_flips_one_bit_of_a_gene_at_its_rate():
    mutants = mutate(np.zeros((4000, 13), np.uint8), [3, 10], 0.1, np.random.default_rng(0))
    assert mutants.any(axis=0).all()
    for gene in (mutants[:, :3], mutants[:, 3:]):
        assert gene.sum(axis=1).max() == 1
        assert gene.sum(axis=1).mean() == pytest.approx(0.1, abs=0.02)
