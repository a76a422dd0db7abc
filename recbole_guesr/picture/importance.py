"""How much each kind of evidence matters to the lists that a model gives."""

import numpy as np

from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import CANDIDATES, QUERIES_AT_ONCE
from recbole_guesr.evidence.counts import KINDS
from recbole_guesr.evidence.reasons import lifts
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.serving.search import Scorer

MOST_USERS, TOP, SCORES_AT_ONCE = 200, 10, 1 << 24


def sample_users(everyone: Queries) -> Queries:
    """The same few each time, of those with a history."""
    with_rows = np.flatnonzero(np.diff(everyone.offsets))
    return everyone[np.random.default_rng(0).permutation(with_rows)[:MOST_USERS]]


def changed_shares(scorer: Scorer, reranker: Reranker, queries: Queries) -> dict[str, float]:
    """The share of the top items that leave the top when a kind's inputs are the same for every candidate."""
    changed, listed = dict.fromkeys(KINDS, 0), 0
    step = int(np.clip(SCORES_AT_ONCE // len(reranker.hidden.items), 1, QUERIES_AT_ONCE))
    for start in range(0, len(queries), step):
        block = queries[np.arange(start, min(start + step, len(queries)))]
        base = scorer.scores(block).numpy()
        scores, items = (each.numpy() for each in reranker.best(block, base, CANDIDATES))
        listed += int(np.count_nonzero(items[:, :TOP]))
        for kind, lift in lifts(reranker, block, base, items).items():
            order = np.argsort(np.where(items, lift - scores, np.inf), kind="stable")
            changed[kind] += int(np.count_nonzero(order[:, :TOP] >= TOP))
    return {kind: count / max(listed, 1) for kind, count in changed.items()}
