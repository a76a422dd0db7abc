"""A genetic algorithm over bit strings, and random search as its control."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recbole_guesr.neighbours.settings import SearchSettings

TOURNAMENT_SIZE = 2
NEGLIGIBLE_GAIN = 3e-4  # about 0.001 of MAE, on ratings from 1 to 5
Progress = Callable[[int, float], None]


class Individual(NamedTuple):
    fitness: float
    niche: int
    bits: np.ndarray


class SearchResult(NamedTuple):
    best: np.ndarray  # [bits]
    history: np.ndarray  # the best fitness of each generation that ran, the first one included


def search(
    evaluate: Callable[[np.ndarray], tuple[float, int]],
    gene_widths: Sequence[int],
    settings: SearchSettings,
    rng: np.random.Generator,
    progress: Progress,
) -> SearchResult:
    """Maximise the fitness. `evaluate` gives a chromosome's fitness and its niche. The best always survives.

    With `survivors="niches"`, a niche's quota of the population grows from one place to all of them, so that
    each niche is refined before one takes over.
    """

    def draw() -> np.ndarray:
        return rng.integers(2, size=(settings.population, sum(gene_widths)), dtype=np.uint8)

    def scored(chromosomes: np.ndarray) -> list[Individual]:
        return [Individual(*evaluate(bits), bits) for bits in chromosomes]

    population = sorted(scored(draw()), key=_unfitness)
    history = [population[0].fitness]
    progress(0, history[-1])
    for generation in range(1, settings.generations + 1):
        children = scored(
            breed(population, gene_widths, settings, rng) if settings.search == "genetic" else draw()
        )
        if settings.survivors == "niches":
            quota = math.ceil(settings.population * generation / settings.generations)
            population = fittest_by_niche(population + children, quota, settings.population)
        else:
            population = sorted(population[:1] + children, key=_unfitness)[:-1]
        history.append(population[0].fitness)
        progress(generation, history[-1])
        if converged(history, settings.patience):
            break
    return SearchResult(population[0].bits, np.array(history))


def converged(history: list[float], patience: int | None) -> bool:
    """Whether the last `patience` generations together raised the best fitness by a negligible share."""
    if patience is None or len(history) <= patience:
        return False
    return math.isclose(history[-1], history[-1 - patience], rel_tol=NEGLIGIBLE_GAIN)


def breed(
    population: list[Individual],
    gene_widths: Sequence[int],
    settings: SearchSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Tournaments in a population sorted fittest first, then crossover and mutation. [population, bits]."""
    winners = rng.integers(len(population), size=(len(population), TOURNAMENT_SIZE)).min(axis=1)
    children = crossover(
        np.stack([population[winner].bits for winner in winners]), settings.crossover_rate, rng
    )
    return mutate(children, gene_widths, settings.mutation_rate, rng)


def fittest_by_niche(candidates: list[Individual], quota: int, count: int) -> list[Individual]:
    """The `count` fittest, in order; but copies, and those past their niche's `quota`, are taken last."""
    ranked, surplus = sorted(candidates, key=_unfitness), []
    scores_by_niche: dict[int, set[float]] = defaultdict(set)
    for fitness, niche, _ in ranked:
        scores = scores_by_niche[niche]
        surplus.append(len(candidates) if fitness in scores else len(scores) // quota)
        scores.add(fitness)
    return [ranked[place] for place in np.sort(np.argsort(surplus, kind="stable")[:count])]


def _unfitness(individual: Individual) -> float:
    return -individual.fitness


def crossover(parents: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    """With probability `rate`, consecutive parents swap their tails after one point. [population, bits]."""
    children = parents.copy()
    for first in range(0, len(parents) - 1, 2):
        if rng.random() < rate:
            point = rng.integers(1, max(parents.shape[1], 2))
            children[[first, first + 1], point:] = parents[[first + 1, first], point:]
    return children


def mutate(
    population: np.ndarray, gene_widths: Sequence[int], rate: float, rng: np.random.Generator
) -> np.ndarray:
    """With probability `rate`, each gene has one of its bits flipped. [population, bits]."""
    widths = np.asarray(gene_widths)
    chromosomes, genes = np.nonzero(rng.random((len(population), len(widths))) < rate)
    mutants = population.copy()
    mutants[chromosomes, (widths.cumsum() - widths)[genes] + rng.integers(widths[genes])] ^= 1
    return mutants
