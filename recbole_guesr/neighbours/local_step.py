"""The local step: users move, one at a time, toward the cluster that holds their useful neighbours.

It never asks how well a rating is predicted: with a free choice of cluster for each user, it could fit the
few ratings that it was scored on.
"""

import numpy as np
from scipy.sparse import csr_array

from recbole_guesr.compiled import exact_kernel
from recbole_guesr.neighbours.matrix import ratio, row_ids, with_values
from recbole_guesr.neighbours.predictors import ItemRanker, RatingPredictor
from recbole_guesr.neighbours.settings import GACFSettings

LINKS_PER_USER = 30


def useful_neighbours(matrix: csr_array, settings: GACFSettings, rated: bool) -> csr_array:
    """What each pair of users gains from sharing a cluster. [users, items] -> [users, users], symmetric.

    A user will ask for one list, or for about as many predicted ratings as they have rows. That demand is
    divided among their nearest neighbours, in proportion to the weight that the predictor gives to each.
    """
    users = np.arange(matrix.shape[0])
    model = (RatingPredictor if rated else ItemRanker)(matrix, np.zeros_like(users), settings)
    found = model.index.nearest_users(model.profiles, users, LINKS_PER_USER)
    weights = csr_array((model.weights(found), found.users, found.offsets), (len(users), len(users)))
    demand = np.diff(matrix.indptr) if rated else np.ones(len(users))
    per_weight = ratio(demand, weights.sum(axis=1))
    shares = with_values(weights, weights.data * per_weight[row_ids(weights)])
    return shares + shares.T


def move_users(
    labels: np.ndarray, links: csr_array, settings: GACFSettings, rng: np.random.Generator
) -> np.ndarray:
    """New `labels` [users] that keep more of `links` [users, users] within clusters, and meet the limits.

    Everybody would join the largest cluster, so each pair that a move adds has a price. It rises after a
    round in which the budget of pairs ran out, and otherwise falls. The last round spends what is left.
    """
    labels, n_users = labels.copy(), len(labels)
    budget = settings.max_pair_share * n_users * (n_users - 1) / 2
    price = float(links.sum()) / n_users**2
    for turn in range(1, settings.local_rounds + 1):
        refused = _sweep(
            labels, links.indptr, links.indices, links.data, rng.permutation(n_users),
            price if turn < settings.local_rounds else 0.0, budget, settings.min_cluster_size,
        )  # fmt: skip
        price *= 2 ** ((1 if refused else -1) / turn**0.5)
    return labels


@exact_kernel
def _sweep(
    labels: np.ndarray, offsets: np.ndarray, others: np.ndarray, strengths: np.ndarray,
    order: np.ndarray, price: float, budget: float, least_size: int,
) -> bool:  # fmt: skip
    """Move each user of `order` where their links, less `price` for each member, are worth most.

    Changes `labels` [users] in place. Returns whether the `budget` of pairs kept anyone from their best.
    """
    sizes, refused = np.bincount(labels), False
    pairs = (sizes * (sizes - 1) // 2).sum()
    for user in order:
        own = labels[user]
        if sizes[own] <= least_size:
            continue
        sizes[own] -= 1
        pairs -= sizes[own]
        worth = -price * sizes
        for link in range(offsets[user], offsets[user + 1]):
            worth[labels[others[link]]] += strengths[link]
        best = own
        for cluster in range(len(sizes)):
            if worth[cluster] > worth[best] and pairs + sizes[cluster] <= budget:
                best = cluster
        refused |= worth[best] < worth.max()
        labels[user] = best
        pairs += sizes[best]
        sizes[best] += 1
    return refused
