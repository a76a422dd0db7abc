"""Which kind of evidence lifts a listed item, and which item of the history brings that evidence.

Items go by a model's own numbers, and `listed` [n, k] holds each query's list.
"""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import choose, ranker_inputs
from recbole_guesr.evidence.counts import INPUTS, KINDS
from recbole_guesr.evidence.sparse import Sparse
from recbole_guesr.evidence.stored import Reranker

_PLACES = {kind: [INPUTS.index(name) for name in names] for kind, names in KINDS.items()}


def lifts(reranker: Reranker, queries: Queries, base: NDArray, listed: NDArray) -> dict[str, NDArray]:
    """How far each score falls when one kind's inputs are those of the query's average candidate.

    -> [n, k] for each kind, with NaN for an item that is no candidate.
    """
    asked = reranker.asked(queries)
    chosen = choose(reranker.counts, asked, reranker.by_id(base), reranker.hidden_by_id)
    candidates, inputs = chosen.items, ranker_inputs(reranker.counts, asked, chosen)
    average = inputs.mean(axis=2, where=candidates[:, None] > 0, keepdims=True)
    matches = reranker.renumbered(listed)[:, :, None] == candidates[:, None]
    own = np.take_along_axis(inputs, matches.argmax(axis=2)[:, None], axis=2)
    levelled = np.stack([own] * (1 + len(KINDS)))
    for each, places in zip(levelled[1:], _PLACES.values(), strict=True):
        each[:, places] = average[:, places]
    scores = reranker.ranker.scores(np.concatenate(levelled)).reshape(-1, *listed.shape)
    return dict(zip(KINDS, np.where(matches.any(axis=2), scores[0] - scores[1:], np.nan), strict=True))


def pulls(reranker: Reranker, sources: NDArray, listed: NDArray) -> dict[str, NDArray]:
    """The summed inputs that a history of just one of `sources` [n] gives. -> [n, k] for graph and text."""
    counts, n = reranker.counts, len(sources)
    alone = reranker.asked(Queries(np.zeros(n, np.int64), sources, np.arange(n + 1)))
    inputs = np.concatenate(counts.inputs(alone, counts.past(alone), reranker.renumbered(listed)), axis=1)
    lacking = len(INPUTS) - inputs.shape[1]  # the model's own, which stand first
    return {kind: inputs[:, np.subtract(_PLACES[kind], lacking)].sum(axis=1) for kind in ("graph", "text")}


def likeness(reranker: Reranker, item: int, other: int) -> tuple[float, float]:
    """The TF-IDF cosines of two items' titles, and of their categories."""
    pair = reranker.renumbered(np.array([item, other]))
    return _cosine(reranker.counts.titles, pair), _cosine(reranker.counts.categories, pair)


def _cosine(terms: Sparse, pair: NDArray) -> float:
    rows = (slice(terms.offsets[item], terms.offsets[item + 1]) for item in pair)
    one, two = (
        dict(zip(terms.columns[row].tolist(), terms.values[row].tolist(), strict=True)) for row in rows
    )
    return sum(weight * two.get(term, 0) for term, weight in one.items())
