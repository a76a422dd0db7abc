import numpy as np

from recbole_guesr.data.interactions import Catalogue, Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.candidates import Hidden

WORDS = ["red", "blue", "cup", "mug", "tea", "pot", "big", "tin"]


def table(users, items, times):
    """Rows by user and then by time."""
    users, items, times = map(np.asarray, (users, items, times))
    order = np.lexsort((times, users))
    return Interactions([str(user) for user in range(users.max())], users[order], items[order], times[order])


def random_rows(n_users=6, n_items=12, size=90, seed=0):
    """With repeats, and visits of several rows."""
    rng = np.random.default_rng(seed)
    return table(
        *(rng.integers(1, most + 1, size) for most in (n_users, n_items)), 10 * rng.integers(0, 25, size)
    )


def catalogue(n_items=12):
    rng = np.random.default_rng(0)
    titles = [" ".join(rng.choice(WORDS, rng.integers(0, 4))) for _ in range(n_items)]
    categories = [tuple(rng.choice(list("abcd"), rng.integers(0, 3), replace=False)) for _ in range(n_items)]
    return Catalogue([str(item) for item in range(n_items)], titles, categories)


def everyone(rows, at=None):
    """A query for each user from 1."""
    users = np.arange(1, len(rows.user_ids) + 1)
    at = None if at is None else np.full(len(users), at)
    return Queries(users, rows.items, rows.histories().offsets[1:], rows.times, at)


def hiding(n_items, *items, seen=False):
    return Hidden(seen, np.isin(np.arange(n_items + 1), items))


def history(rows, user):
    return list(zip(rows.items[rows.users == user], rows.times[rows.users == user], strict=True))
