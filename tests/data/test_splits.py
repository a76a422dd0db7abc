from logging import getLogger

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction

from recbole_guesr import register
from recbole_guesr.data.splits import TEST, TRAIN, UNUSED, VALID, split_rows, without_cold_users
from recbole_guesr.settings import defaults

LOGS = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 30)), min_size=1, max_size=120).map(np.array)


def eval_args(protocol):
    return defaults.read("protocol", protocol)["eval_args"]


def by_user(log):
    """Each user's row numbers, oldest first; Python's sort keeps ties in order."""
    ordered = sorted(range(len(log)), key=lambda row: log[row, 1])
    return [[row for row in ordered if log[row, 0] == user] for user in set(log[:, 0])]


def recbole_parts(method, log, *arguments):
    """What one of RecBole's own splitters makes of rows that are already in time order."""
    register()
    dataset = Dataset.__new__(Dataset)
    dataset.logger, dataset.config, dataset.time_field = getLogger(), {"unused_col": None}, "t"
    dataset.inter_feat = Interaction({"u": log[:, 0], "t": log[:, 1], "row": torch.arange(len(log))})
    dataset.sort("t")
    parts = np.empty(len(log), int)
    for part, split in enumerate(getattr(dataset, method)(*arguments)):
        parts[split.inter_feat["row"].numpy()] = part
    return parts


@given(LOGS)
def test_loo_holds_out_each_users_last_two_rows(log):
    parts = split_rows(*log.T, eval_args("loo"), seed=0)
    for rows in by_user(log):
        held_out = [VALID, TEST] if len(rows) >= 3 else []
        assert parts[rows].tolist() == [TRAIN] * (len(rows) - len(held_out)) + held_out


@given(LOGS)
def test_time_rounds_as_recbole_does_and_short_users_only_train(log):
    parts = split_rows(*log.T, eval_args("time"), seed=0)
    expected = recbole_parts("split_by_ratio", log, [0.8, 0.1, 0.1], "u")
    for rows in by_user(log):
        assert parts[rows].tolist() == (expected[rows].tolist() if len(rows) >= 3 else [TRAIN] * len(rows))


@pytest.mark.skipif(not hasattr(Dataset, "time_based_split"), reason="RecBole 1.2.0 has no split at one time")
@given(LOGS.filter(lambda log: len(log) >= 3))
def test_splits_across_users_equal_recboles(log):
    across = {"split": {"RS": [0.7, 0.1, 0.2]}, "order": "TO", "group_by": "none"}
    assert (split_rows(*log.T, across, 0) == recbole_parts("split_by_ratio", log, [0.7, 0.1, 0.2])).all()
    at_one_time = across | {"split": {"TS": [0.7, 0.1, 0.2]}}
    assert (
        split_rows(*log.T, at_one_time, 0) == recbole_parts("time_based_split", log, [0.7, 0.1, 0.2], "u")
    ).all()


@given(LOGS, st.integers(0, 99))
def test_random_holds_out_as_many_rows_as_time(log, seed):
    at_random, by_time = (split_rows(*log.T, eval_args(name), seed) for name in ("random", "time"))
    for rows in by_user(log):
        assert sorted(at_random[rows]) == by_time[rows].tolist()


@pytest.mark.parametrize(("seed", "same"), [(1, True), (2, False)])
def test_random_follows_its_seed_and_not_the_file_order(seed, same):
    users, times = np.arange(200) % 4, np.arange(200)
    forward = split_rows(users, times, eval_args("random"), seed=1)
    backward = split_rows(users[::-1], times[::-1], eval_args("random"), seed)
    assert (forward == backward[::-1]).all() == same


def test_users_with_no_training_row_are_not_evaluated():
    parts = without_cold_users(np.array([1, 1, 2, 2]), np.array([TRAIN, TEST, VALID, TEST]))
    assert parts.tolist() == [TRAIN, TEST, UNUSED, UNUSED]
