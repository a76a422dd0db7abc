"""Fit the ranker on validation queries, whose rows neither the network nor the counts have seen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import CANDIDATES, QUERIES_AT_ONCE, Hidden, candidates_and_inputs
from recbole_guesr.evidence.counts import INPUTS, KINDS, Counts
from recbole_guesr.evidence.ranker import FOLDS, NETWORK_ALONE, Ranker

MOST_QUERIES, MOST_EXAMPLES, FEWEST_IN_FOLD = 30_000, 12_000, 10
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
    gains: Tensor
    padding: Tensor


def fit(
    counts: Counts,
    queries: Queries,
    relevant: tuple[NDArray, NDArray],
    base: Callable[[NDArray], NDArray],
    hidden: Hidden,
    seed: int,
    ignored: Sequence[str] = (),
) -> Ranker:
    """The fitted ranker, or a plain rule where that does better on users that the fit did not see.

    Args:
        counts: of the training rows.
        queries: the validation queries, which are sampled where there are many.
        relevant: the places in `queries`, and the items, of the pairs that should be found.
        base: gives the model's scores for some places in `queries`. [n] -> [n, items].
        hidden: what the queries may not be given.
        seed: of the sample, the first weights and the batches.
        ignored: the `KINDS` of evidence that get no weight.
    """
    rng = np.random.default_rng(seed)
    examples = _examples(counts, queries, relevant, base, hidden, rng)
    unused = {name for kind in ignored for name in KINDS[kind]}
    examples.inputs[:, [INPUTS.index(name) for name in unused]] = 0
    rules = [rule for rule in (NETWORK_ALONE, RECENT_POPULARITY, OWN_ITEMS) if unused.isdisjoint(rule)]
    return _choose(examples, [Ranker.plain(rule) for rule in rules], rng)


def _examples(
    counts: Counts,
    queries: Queries,
    relevant: tuple[NDArray, NDArray],
    base: Callable[[NDArray], NDArray],
    hidden: Hidden,
    rng: np.random.Generator,
) -> Examples:
    pairs = np.unique(relevant[0].astype(np.int64) << 32 | relevant[1])
    wanted = np.bincount(pairs >> 32, minlength=len(queries))
    ideal = _DISCOUNTS.cumsum()[wanted.clip(1, len(_DISCOUNTS)) - 1]
    order = rng.permutation(np.flatnonzero(np.diff(queries.offsets) * wanted))[:MOST_QUERIES]
    room, size = min(len(order), MOST_EXAMPLES), 0
    users, inputs = np.empty(room, np.int64), torch.empty(room, len(INPUTS), CANDIDATES, dtype=torch.float16)
    gains, padding = np.empty((room, CANDIDATES), np.float32), np.empty((room, CANDIDATES), bool)
    for start in range(0, len(order), QUERIES_AT_ONCE):
        rows = order[start : start + QUERIES_AT_ONCE]
        candidates, found = candidates_and_inputs(counts, queries[rows], base(rows), hidden)
        keys = rows[:, None] << 32 | candidates
        hits = pairs.take(np.searchsorted(pairs, keys), mode="clip") == keys
        kept = np.flatnonzero(hits.any(axis=1))[: room - size]
        new, size = slice(size, size + len(kept)), size + len(kept)
        users[new], inputs[new] = queries.users[rows[kept]], torch.from_numpy(found[kept])
        gains[new], padding[new] = hits[kept] / ideal[rows[kept], None], candidates[kept] == 0
        if size == room:
            break
    return Examples(
        users[:size], inputs[:size], torch.from_numpy(gains[:size]), torch.from_numpy(padding[:size])
    )


def _choose(examples: Examples, rankers: list[Ranker], rng: np.random.Generator) -> Ranker:
    """The first ranker is the network, which stands unless another beats it by a standard error."""
    if len(examples.users) < FEWEST_IN_FOLD:
        return rankers[0]
    folds = [np.flatnonzero(examples.users % FOLDS != fold) for fold in range(FOLDS)]
    if min(map(len, folds)) >= FEWEST_IN_FOLD:
        rankers.append(_train(examples, folds, rng))
    results = np.stack([_ndcg(ranker, examples) for ranker in rankers])
    gains = results - results[0]
    return rankers[np.argmax(gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(gains.shape[1]))]


def _ndcg(ranker: Ranker, examples: Examples) -> NDArray:
    """Each example's cross-fitted NDCG@10. -> [n]."""
    results = []
    for start in range(0, len(examples.users), QUERIES_AT_ONCE):
        rows = slice(start, start + QUERIES_AT_ONCE)
        scores = ranker.scores(examples.inputs[rows].float(), examples.users[rows])
        best = scores.masked_fill(examples.padding[rows], -torch.inf).topk(len(_DISCOUNTS)).indices
        results.append(examples.gains[rows].gather(1, best).numpy() @ _DISCOUNTS)
    return np.concatenate(results)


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
        loss = shrinkage * torch.stack([each.square().sum() for each in penalised]).sum()
        for fold, members in enumerate(folds):
            rows = torch.from_numpy(rng.choice(members, min(BATCH, len(members))))
            scores = ranker.fold_scores(examples.inputs.index_select(0, rows).float(), fold)
            loss = loss + _softmax_loss(
                scores.masked_fill(examples.padding[rows], -1e9), examples.gains[rows]
            )
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return Ranker(*(each.detach() for each in for_raw_inputs()))


def _softmax_loss(scores: Tensor, gains: Tensor) -> Tensor:
    """Cross-entropy, in which a query counts for about the NDCG that its candidates allow."""
    gains = gains / gains.sum(dim=1, keepdim=True).clamp(min=1)
    return -(scores.log_softmax(dim=1) * gains).sum() / gains.sum()
