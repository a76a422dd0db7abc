"""Slow, obvious user-KNN over dense arrays in which NaN is a missing rating, and data to try it on."""

import math

import numpy as np

from recbole_guesr.neighbours.matrix import rating_matrix


def make(settings_class, **changes):
    """The shipped defaults of the model that takes `settings_class`, with changes."""
    return settings_class(**changes)


def sparse(table):
    users, items = np.nonzero(~np.isnan(table))
    return rating_matrix(users, items, table[users, items], table.shape)


def random_table(seed, n_users=14, n_items=12, density=0.6, whole=False):
    """Ratings from 1 to 5. Whole ones make ties; the others make none, so rounding cannot reorder them."""
    rng = np.random.default_rng(seed)
    shape = (n_users, n_items)
    ratings = rng.integers(1, 6, shape) if whole else rng.uniform(1, 5, shape)
    return np.where(rng.random(shape) < density, ratings.astype(np.float32), np.nan).astype(float)


def planted_table(n_groups=3, group_size=20, items_per_group=15, seed=0):
    """Each group rates mostly its own items, and has its own opinion of every item. Gives (table, groups)."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(n_groups), group_size))
    own = groups[:, None] == np.repeat(np.arange(n_groups), items_per_group)
    opinions = rng.integers(1, 6, (n_groups, own.shape[1]))
    ratings = np.clip(opinions[groups] + rng.normal(0, 0.3, own.shape), 1, 5)
    return np.where(rng.random(own.shape) < np.where(own, 0.8, 0.15), ratings, np.nan), groups


def baseline_table(table, settings):
    mean, rated = np.nanmean(table), ~np.isnan(table)
    users, items = np.zeros(len(table)), np.zeros(table.shape[1])

    def damped_mean(values, penalty):
        return values.sum() / (len(values) + penalty) if len(values) else 0

    if settings.baseline == "user_mean":
        users = np.array([damped_mean(row[kept] - mean, 0) for row, kept in zip(table, rated, strict=True)])
    else:
        for _ in range(10):
            for i in range(len(items)):
                items[i] = damped_mean((table[:, i] - mean - users)[rated[:, i]], settings.bias_penalty)
            for u in range(len(users)):
                users[u] = damped_mean((table[u] - mean - items)[rated[u]], settings.bias_penalty)
    return mean + users[:, None] + items


def similarity(x, y, visible, measure, shrinkage=0):
    """Only the `visible` items of `y` can be shared."""
    shared = ~np.isnan(x) & visible
    if not shared.any():
        return 0
    if measure == "pearson":
        x, y, n = x[shared], y[shared], shared.sum()
        norm = math.sqrt((x @ x) * (y @ y))
        return x @ y / norm * (n - 1) / (n - 1 + shrinkage) if n > 1 and norm else 0
    x, y = np.nan_to_num(x), np.nan_to_num(y)
    xy = x[shared] @ y[shared]
    if measure == "cosine":
        return xy / math.sqrt((x @ x) * (y @ y))
    return 1 / (1 + math.sqrt(max(x @ x + y @ y - 2 * xy, 0)))


def listed(table, measure, max_raters):
    """Whether each item leads to each user. [users, items]."""
    rated = ~np.isnan(table)

    def turn(user):
        return -rated[user].sum() if measure == "pearson" else user * (1 + math.sqrt(5)) / 2 % 1

    kept = np.zeros_like(rated)
    for item, raters in enumerate(rated.T):
        kept[sorted(np.flatnonzero(raters), key=turn)[:max_raters], item] = True
    return kept


def neighbours(profiles, history, user, raters, labels, measure, shrinkage, neighbourhood, limit, visible):
    """[(other user, similarity)] for one item."""
    scored = [
        (other, similarity(history, profiles[other], visible[other], measure, shrinkage))
        for other in range(len(profiles))
        if other != user and labels[user] in (labels[other], -1)
    ]
    ranked = sorted((pair for pair in scored if pair[1] > 0), key=lambda pair: -np.float32(pair[1]))
    if neighbourhood == "fixed":
        ranked = ranked[:limit]
    return [pair for pair in ranked if raters[pair[0]]][:limit]


def predict(table, labels, s, users, items):
    baseline = baseline_table(table, s)
    residuals = table - baseline
    profiles = residuals if s.similarity == "pearson" else table
    predictions, visible = [], listed(table, s.similarity, s.max_raters)
    for u, i in zip(users, items, strict=True):
        found = neighbours(
            profiles, profiles[u], u, visible[:, i], labels,
            s.similarity, s.shrinkage, s.neighbourhood, s.n_neighbours, visible,
        )  # fmt: skip
        total = sum(value**s.amplification for _, value in found) + s.damping
        shift = sum(value**s.amplification * residuals[other, i] for other, value in found)
        predictions.append(baseline[u, i] + (shift / total if total else 0))
    return np.clip(predictions, np.nanmin(table), np.nanmax(table))


def votes(table, history, labels, s, user, item):
    found = neighbours(
        table * 0 + 1, history * 0 + 1, user, ~np.isnan(table[:, item]), labels,
        s.rank_similarity, 0, s.rank_neighbourhood, s.rank_neighbours,
        listed(table, s.rank_similarity, s.max_raters),
    )  # fmt: skip
    return sum(value for _, value in found)
