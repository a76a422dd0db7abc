"""Fit the ranker on validation queries, whose rows neither the network nor the counts have seen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import CANDIDATES, QUERIES_AT_ONCE, Candidates, ranker_inputs
from recbole_guesr.evidence.counts import INPUTS, KINDS, Counts
from recbole_guesr.evidence.ranker import FOLDS, NETWORK_ALONE, Ranker

MOST_QUERIES, MOST_EXAMPLES, FEWEST_IN_FOLD = 30_000, 12_000, 10
SCORES_AT_ONCE = 1 << 22
MOST_STEPS, BATCH, LEARNING_RATE, SHRINKAGE = 400, 64, 0.03, 10.0
RECENT_POPULARITY = {"demand lately": 1.0, "popularity": 1e-3}
OWN_ITEMS = {"had this period": 1.0, "had": 1e-2, "demand lately": 1e-3, "popularity": 1e-5}
_DISCOUNTS = 1 / np.log2(np.arange(2, 12), dtype=np.float32)


class Examples(NamedTuple):
    """Queries with a relevant candidate.

    Attributes:
        users: [n].
        inputs: as float16, [n, inputs, candidates].
        gains: 1 over the query's ideal DCG@10 for a relevant candidate, and 0 for another, [n, candidates].
        padding: where there is no candidate, [n, candidates].
    """

    users: NDArray
    inputs: Tensor
    gains: NDArray
    padding: NDArray


Ask = Callable[[NDArray], tuple[Queries, Candidates]]
"""Gives the queries at some places, and their candidates."""


def fit(
    counts: Counts, ask: Ask, relevant: tuple[NDArray, NDArray], seed: int, ignored: Sequence[str] = ()
) -> Ranker:
    """The fitted ranker, or a plain rule where that does better on users that the fit did not see.

    Args:
        counts: of the training rows.
        ask: for the validation queries, which are sampled where there are many.
        relevant: the places of the queries, and the items, of the pairs that should be found.
        seed: of the sample, the first weights and the batches.
        ignored: the `KINDS` of evidence that get no weight.
    """
    rng = np.random.default_rng(seed)
    examples = _examples(counts, ask, relevant, rng)
    unused = {name for kind in ignored for name in KINDS[kind]}
    examples.inputs[:, [INPUTS.index(name) for name in unused]] = 0
    rules = [rule for rule in (NETWORK_ALONE, RECENT_POPULARITY, OWN_ITEMS) if unused.isdisjoint(rule)]
    return _choose(examples, [Ranker.plain(rule) for rule in rules], rng)


def _examples(
    counts: Counts, ask: Ask, relevant: tuple[NDArray, NDArray], rng: np.random.Generator
) -> Examples:
    pairs = np.unique(relevant[0].astype(np.int64) << 32 | relevant[1])
    wanted = np.bincount(pairs >> 32)
    ideal = _DISCOUNTS.cumsum()[wanted.clip(1, len(_DISCOUNTS)) - 1]
    order = rng.permutation(np.flatnonzero(wanted))[:MOST_QUERIES]
    room, size = min(len(order), MOST_EXAMPLES), 0
    users, inputs = np.empty(room, np.int64), torch.empty(room, len(INPUTS), CANDIDATES, dtype=torch.float16)
    gains, padding = np.empty((room, CANDIDATES), np.float32), np.empty((room, CANDIDATES), bool)
    step = max(SCORES_AT_ONCE // len(counts.rows), QUERIES_AT_ONCE)
    for start in range(0, len(order), step):
        rows = order[start : start + step]
        queries, candidates = ask(rows)
        keys = rows[:, None] << 32 | candidates.items
        hits = pairs.take(np.searchsorted(pairs, keys), mode="clip") == keys
        kept = np.flatnonzero(hits.any(axis=1) & (np.diff(queries.offsets) > 0))[: room - size]
        new, size = slice(size, size + len(kept)), size + len(kept)
        users[new] = queries.users[kept]
        inputs[new] = torch.from_numpy(ranker_inputs(counts, queries[kept], candidates[kept]))
        gains[new], padding[new] = hits[kept] / ideal[rows[kept], None], candidates.items[kept] == 0
        if size == room:
            break
    return Examples(users[:size], inputs[:size], gains[:size], padding[:size])


def _choose(examples: Examples, rankers: list[Ranker], rng: np.random.Generator) -> Ranker:
    """The first ranker is the network, which stands unless another beats it by a standard error."""
    if len(examples.users) < FEWEST_IN_FOLD:
        return rankers[0]
    folds = [np.flatnonzero(examples.users % FOLDS != fold) for fold in range(FOLDS)]
    if min(map(len, folds)) >= FEWEST_IN_FOLD:
        rankers.append(_train(examples, folds, rng))
    results = _ndcg(rankers, examples)
    gains = results - results[0]
    return rankers[np.argmax(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1]))]


def _ndcg(rankers: list[Ranker], examples: Examples) -> NDArray:
    """Each example's cross-fitted NDCG@10. -> [rankers, n]."""
    results = []
    for start in range(0, len(examples.users), QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        inputs = examples.inputs[rows].float().numpy()
        scores = np.stack([ranker.scores(inputs, examples.users[rows]) for ranker in rankers])
        best = torch.from_numpy(np.where(examples.padding[rows], -np.inf, scores)).topk(len(_DISCOUNTS))
        results.append(np.take_along_axis(examples.gains[None, rows], best.indices.numpy(), 2) @ _DISCOUNTS)
    return np.concatenate(results, axis=1)


@torch.enable_grad()
def _train(examples: Examples, folds: list[NDArray], rng: np.random.Generator) -> Ranker:
    """Start from the network alone, and shrink towards it the more, the fewer examples there are."""
    sample = examples.inputs[:1000].transpose(1, 2)[~examples.padding[:1000]].float()
    spread, mean = torch.std_mean(sample, dim=0)
    # An input that never varied here gets no weight, so that it does no harm when it varies later.
    scale = torch.where(spread > 1e-4, 1 / spread.clamp(min=0.3), 0)
    free = Ranker.plain()
    free.weights[:, 1:] = torch.from_numpy(rng.normal(0, 0.1, free.weights[:, 1:].shape))
    optimiser = torch.optim.Adam([each.requires_grad_() for each in free], fused=True)

    def for_raw_inputs() -> Ranker:
        weights = free.weights * scale
        return Ranker(weights, free.biases - weights[:, 1:] @ mean, free.outputs)

    steps, shrinkage = min(MOST_STEPS, len(examples.users) // 2), SHRINKAGE / len(examples.users)
    for step in range(steps):
        ranker = for_raw_inputs()
        penalised = free.weights[:, 0, 1:], free.weights[:, 1:], free.outputs  # all but the network's weight
        penalty = shrinkage * torch.stack([each.square().sum() for each in penalised]).sum()
        batches = [rng.choice(members, min(BATCH, len(members))) for members in folds]
        fixed = Ranker(*(each.detach() for each in ranker))
        found = [_gradients(fixed, fold, examples, rows) for fold, rows in enumerate(batches)]
        gradients = [torch.from_numpy(np.stack(each)) for each in zip(*found, strict=True)]
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimiser.zero_grad()
        torch.autograd.backward([penalty, *ranker], [None, *gradients])
        optimiser.step()
    return Ranker(*(each.detach() for each in for_raw_inputs()))


def _gradients(ranker: Ranker, fold: int, examples: Examples, rows: NDArray) -> list[NDArray]:
    """Of a cross-entropy, in which a query counts for about the NDCG that its candidates allow."""
    inputs, gains = (
        examples.inputs.index_select(0, torch.from_numpy(rows)).float().numpy(),
        examples.gains[rows],
    )
    scores, hidden = ranker.forward(inputs, fold)
    shares = torch.from_numpy(np.where(examples.padding[rows], -np.inf, scores)).softmax(dim=1).numpy()
    gains /= gains.sum(axis=1, keepdims=True).clip(min=1)
    return ranker.backward(
        inputs, fold, hidden, (shares * gains.sum(axis=1, keepdims=True) - gains) / gains.sum()
    )
