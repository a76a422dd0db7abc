"""Compiled neighbour search. One user's similarities exist at a time, never a user-by-user matrix.

Indices are unsigned, which spares numba a test for negative ones in every inner loop.
"""

from typing import NamedTuple

import numpy as np

from recbole_guesr.compiled import exact_kernel

PEARSON, COSINE, EUCLIDEAN = range(3)
NO_CLUSTER = -1
ID_MASK = 0xFFFFFFFF


class Raters(NamedTuple):
    """Item i's entries are offsets[i]:offsets[i + 1], ordered by cluster and then by user."""

    offsets: np.ndarray
    users: np.ndarray
    clusters: np.ndarray
    values: np.ndarray
    squared_norms: np.ndarray  # [users]
    measure: int
    shrinkage: float


class Queries(NamedTuple):
    """Query q has the history items[offsets[q]:offsets[q + 1]], and is not a neighbour of itself."""

    offsets: np.ndarray
    items: np.ndarray
    values: np.ndarray
    squared_norms: np.ndarray
    users: np.ndarray
    clusters: np.ndarray  # NO_CLUSTER compares the query with everybody


@exact_kernel
def shrunk_pearson(xy: float, xx: float, yy: float, shared: float, shrinkage: float) -> float:
    """Correlation of residuals over the shared items, shrunk toward 0 when they are few."""
    if shared < 2 or xx * yy == 0:
        return 0.0
    return xy / np.sqrt(xx * yy) * (shared - 1) / (shared - 1 + shrinkage)


@exact_kernel
def cosine(xy: float, xx: float, yy: float) -> float:
    """Of whole rating vectors, a missing rating being 0."""
    return xy / np.sqrt(xx * yy) if xx * yy > 0 else 0.0


@exact_kernel
def euclidean(xy: float, xx: float, yy: float) -> float:
    """1 / (1 + distance) of whole rating vectors, a missing rating being 0."""
    return 1 / (1 + np.sqrt(max(xx + yy - 2 * xy, 0.0)))


@exact_kernel
def _span(raters: Raters, item: int, cluster: int) -> tuple[int, int]:
    """The entries of the item's raters within the cluster."""
    start, stop = raters.offsets[item], raters.offsets[item + 1]
    if cluster == NO_CLUSTER:
        return start, stop
    clusters = raters.clusters[start:stop]
    return start + np.searchsorted(clusters, cluster), start + np.searchsorted(clusters, cluster + 1)


@exact_kernel
def _accumulate(raters: Raters, queries: Queries, q: int, sums: np.ndarray, met: np.ndarray) -> int:
    """Sum (xy, xx, yy, 1) over the items shared with each user; list those users in `met`."""
    count = np.uint64(0)
    for cell in range(queries.offsets[q], queries.offsets[q + 1]):
        x = queries.values[cell]
        start, stop = _span(raters, queries.items[cell], queries.clusters[q])
        users, values = raters.users[start:stop], raters.values[start:stop]
        for entry in range(len(users)):
            user, y = users[entry], values[entry]
            shared = sums[user, 3]
            if shared == 0:
                met[count] = user
                count += np.uint64(1)
            sums[user, 0] += x * y
            sums[user, 3] = shared + np.float32(1)
            if raters.measure == PEARSON:
                sums[user, 1] += x * x
                sums[user, 2] += y * y
    return int(count)


@exact_kernel
def _key(similarity: float, identifier: int) -> int:
    """One integer that orders by similarity, then by the lower id: positive floats sort as their bits do."""
    bits = np.int64(np.float32(similarity).view(np.int32))
    return int((bits << 32) | (ID_MASK - np.int64(identifier)))


@exact_kernel
def _similar_users(
    raters: Raters, queries: Queries, q: int, sums: np.ndarray, met: np.ndarray, keys: np.ndarray
) -> int:
    """Fill `keys` with the users who share an item with the query and have a positive similarity."""
    count = 0
    for user in met[: _accumulate(raters, queries, q, sums, met)]:
        xy = np.float64(sums[user, 0])
        if raters.measure == PEARSON:
            xx, yy = np.float64(sums[user, 1]), np.float64(sums[user, 2])
            similarity = shrunk_pearson(xy, xx, yy, sums[user, 3], raters.shrinkage)
        elif raters.measure == COSINE:
            similarity = cosine(xy, queries.squared_norms[q], raters.squared_norms[user])
        else:
            similarity = euclidean(xy, queries.squared_norms[q], raters.squared_norms[user])
        for column in range(4):
            sums[user, column] = 0
        keys[count] = _key(similarity, user)
        count += (similarity > 0) & (user != queries.users[q])
    return count


@exact_kernel
def _split(keys: np.ndarray, start: int, stop: int) -> int:
    """Quicksort's step, largest first and free of branches. Returns where the pivot ends up."""
    middle = (start + stop) // 2
    pivot = keys[middle]
    keys[middle] = keys[stop - 1]
    rest, larger = keys[start : stop - 1], np.uint64(0)
    for position in range(len(rest)):
        key = rest[position]
        rest[position] = rest[larger]
        rest[larger] = key
        larger += np.uint64(key > pivot)
    place = start + np.int64(larger)
    keys[stop - 1] = keys[place]
    keys[place] = pivot
    return int(place)


@exact_kernel
def _select(keys: np.ndarray, count: int, limit: int) -> int:
    """Move the `limit` largest of keys[:count] to the front, in no order. Returns how many those are."""
    start, stop = 0, count
    while start < limit < stop:
        place = _split(keys, start, stop)
        if place < limit:
            start = place + 1
        else:
            stop = place
    return min(count, limit)


@exact_kernel
def nearest_users(raters: Raters, queries: Queries, out: np.ndarray) -> int:
    """Write the keys of each query's most similar users into its row of the zeroed `out` [queries, limit].

    Returns the number of columns used.
    """
    n_users = len(raters.squared_norms)
    sums, met = np.zeros((n_users, 4), np.float32), np.empty(n_users, np.uint32)
    keys, width = np.empty(n_users, np.int64), 0
    for q in range(len(out)):
        count = _select(keys, _similar_users(raters, queries, q, sums, met, keys), out.shape[1])
        for position in range(count):
            out[q, position] = keys[position]
        width = max(width, count)
    return width


@exact_kernel
def nearest_raters(
    raters: Raters, queries: Queries, offsets: np.ndarray, items: np.ndarray, pool: int, out: np.ndarray
) -> None:
    """Write the keys of the most similar raters of each item into its row of the zeroed `out` [items, limit].

    Query q asks about items[offsets[q]:offsets[q + 1]], and only its `pool` most similar users count.
    These keys identify entries of `raters`, not users.
    """
    n_users = len(raters.squared_norms)
    sums, met = np.zeros((n_users, 4), np.float32), np.empty(n_users, np.uint32)
    keys, candidates, by_user = (
        np.empty(n_users, np.int64),
        np.empty(n_users, np.int64),
        np.zeros(n_users, np.int64),
    )
    for q in range(len(offsets) - 1):
        eligible = keys[: _select(keys, _similar_users(raters, queries, q, sums, met, keys), pool)]
        for key in eligible:
            by_user[ID_MASK - (key & ID_MASK)] = key & ~ID_MASK
        for row in range(offsets[q], offsets[q + 1]):
            start, stop = _span(raters, items[row], queries.clusters[q])
            count = _gather(raters.users[start:stop], start, by_user, candidates)
            for position in range(_select(candidates, count, out.shape[1])):
                out[row, position] = candidates[position]
        for key in eligible:
            by_user[ID_MASK - (key & ID_MASK)] = 0


@exact_kernel
def _gather(users: np.ndarray, first_entry: int, by_user: np.ndarray, keys: np.ndarray) -> int:
    """Fill `keys` with the entries of those `users` who have a similarity."""
    count = np.uint64(0)
    for position in range(len(users)):
        similarity_bits = by_user[users[position]]
        keys[count] = similarity_bits | (ID_MASK - first_entry - position)
        count += np.uint64(similarity_bits != 0)
    return int(np.int64(count))


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys to (ids, similarities)."""
    return ~keys.astype(np.uint32), (keys >> 32).astype(np.int32).view(np.float32)
