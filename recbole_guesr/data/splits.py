"""Assign each raw row to training, validation or test, as `eval_args` says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

TRAIN, VALID, TEST, UNUSED = range(4)
PHASES = ("train", "valid", "test")
LEFT_OUT = {"valid_and_test": (1, 1), "valid_only": (1, 0), "test_only": (0, 1)}


def split_rows(users: np.ndarray, times: np.ndarray, eval_args: dict[str, Any], seed: int) -> np.ndarray:
    """TRAIN, VALID or TEST for each row. Rows with equal times keep their order."""
    ((method, argument),) = eval_args["split"].items()
    if method == "TS":
        return _split_at_one_time(users, times, argument)
    per_user = method == "LS" or eval_args["group_by"] == "user"
    groups = users if per_user else np.zeros_like(users)
    keys = times
    if eval_args["order"] == "RO":
        # Drawn in user and time order, so that the order of the file does not matter.
        keys = np.empty(len(users))
        keys[np.lexsort((times, users))] = np.random.default_rng(seed).random(len(users))
    places, sizes = _places_in_groups(groups, keys)
    distinct = np.flatnonzero(np.bincount(sizes))
    cuts = np.zeros((distinct[-1] + 1, 2), np.int64)
    cuts[distinct] = [
        (_leave_out if method == "LS" else _by_ratio)(size, argument) for size in distinct.tolist()
    ]
    return (places >= cuts[sizes, 0]).astype(np.int8) + (places >= cuts[sizes, 1])


def without_cold_users(users: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Mark the rows of users who have no training row UNUSED: a sequential model has no input for them."""
    trained = np.bincount(users, weights=parts == TRAIN) > 0
    return np.where(trained[users], parts, UNUSED)


def _places_in_groups(groups: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place in its group, by key, and the size of that group."""
    order = np.lexsort((keys, groups))
    sizes = np.bincount(groups)
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes)[groups[order]]
    return places, sizes[groups]


def _leave_out(size: int, mode: str) -> tuple[int, int]:
    """Where validation and test rows start in a group of this size. A short group only trains."""
    valid, test = LEFT_OUT[mode]
    return (size - valid - test, size - test) if size > valid + test else (size, size)


def _by_ratio(size: int, ratios: Sequence[float]) -> tuple[int, int]:
    """As `_leave_out`, with RecBole's rounding: down, but a part too small for a row takes one."""
    shares = [ratio / sum(ratios) for ratio in ratios]
    counts = [int(share * size) for share in shares]
    counts[0] = size - sum(counts[1:])
    for part in (TEST, VALID):
        if counts[0] > 1 and 0 < shares[part] * size < 1:
            counts[part] += 1
            counts[0] -= 1
    valid_start, test_start = counts[0], counts[0] + counts[1]
    fills_every_part = all(count or not ratio for count, ratio in zip(counts, ratios, strict=True))
    return (valid_start, test_start) if fills_every_part else (size, size)


def _split_at_one_time(users: np.ndarray, times: np.ndarray, ratios: Sequence[float]) -> np.ndarray:
    """RecBole's TS: the latest rows of all test, and each user's earlier rows are divided by ratio."""
    train, _, test = (ratio / sum(ratios) for ratio in ratios)
    early = times <= np.percentile(times, 100 * (1 - test))
    places, sizes = _places_in_groups(users[early], times[early])
    parts = np.full(len(users), TEST, np.int8)
    parts[early] = places >= (sizes * (train / (1 - test))).astype(np.int64)
    return parts


def repeat_share(users: np.ndarray, items: np.ndarray, times: np.ndarray) -> float:
    """The share of the rows whose user had the same item at an earlier time."""
    pairs = users.astype(np.int64) << 32 | items
    order = pairs.argsort()
    pairs, times = pairs[order], times[order]
    starts = np.flatnonzero(np.append(True, pairs[1:] != pairs[:-1]))
    return float(
        (times > np.minimum.reduceat(times, starts).repeat(np.diff(starts, append=len(times)))).mean()
    )
