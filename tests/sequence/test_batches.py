import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.sequence.negatives import NegativePool, seen_in_pools
from recbole_guesr.sequence.packing import TargetRows, cut_rows, pack_padded, prefix_mask
from tests.sequence.support import N_ITEMS, flat, histories


def described(sequences, width):
    items, offsets = flat(sequences)
    users = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(offsets)))
    return items, TargetRows.of(cut_rows(offsets, users, width), offsets)


@given(histories, st.integers(1, 14))
def test_every_row_but_the_first_is_a_target_once(sequences, width):
    _, rows = described(sequences, width)
    expected = [(user, place) for user, items in enumerate(sequences) for place in range(1, len(items))]
    assert sorted(zip(rows.users, rows.depths, strict=True)) == expected


@given(histories, st.integers(1, 14))
def test_a_target_sees_the_items_just_before_it_and_no_others(sequences, width):
    items, rows = described(sequences, width)
    inputs = rows.spread(items[rows.targets - 1])
    visible = (prefix_mask(torch.from_numpy(rows.positions), torch.float32) == 0).numpy()
    for cell, user, depth in zip(rows.cells, rows.users, rows.depths, strict=True):
        row, column = divmod(cell, width)
        assert inputs[row, visible[row, column]].tolist() == sequences[user][:depth][-(column + 1) :]


@given(histories, st.integers(1, 14))
def test_only_a_users_own_next_items_count_ahead(sequences, width):
    _, rows = described(sequences, width)
    places = list(zip(rows.users, rows.depths, strict=True))
    for k, (weights, full) in enumerate(zip(rows.weights_ahead(0.5), [1, 0.5, 0.35, 0.245], strict=True)):
        follows = [
            places[(n + k) % len(places)] == (user, depth + k) for n, (user, depth) in enumerate(places)
        ]
        assert weights == pytest.approx(full * np.array(follows))
    assert rows.weights_ahead(0).tolist() == [[1] * len(places)]


@given(histories)
def test_packing_keeps_each_padded_sequence_whole(sequences):
    padded = torch.tensor([items + [0] * (12 - len(items)) for items in sequences])
    items, positions, cells = pack_padded(padded, torch.tensor([len(each) for each in sequences]))
    visible = prefix_mask(positions, torch.float32).flatten(0, 1) == 0
    unpacked = [items[cell // items.shape[1]][visible[cell]].tolist() for cell in cells]
    assert unpacked == [each or [0] for each in sequences]


@given(histories, st.integers(1, 14), st.integers(1, 9), st.booleans())
def test_seen_mask_covers_the_whole_past_and_none_of_the_future(sequences, width, size, with_past):
    items, rows = described(sequences, width)
    pools = np.sort(np.random.default_rng(size).integers(1, N_ITEMS, (2, size)))
    edges = np.array([0, len(rows.users) // 2, len(rows.users)])
    expected = [
        [item in sequences[user][0 if with_past else depth : depth + 1] for item in pool]
        for user, depth, pool in zip(rows.users, rows.depths, pools.repeat(np.diff(edges), 0), strict=True)
    ]
    seen = seen_in_pools(items, rows.targets, rows.depths * with_past, pools, edges, N_ITEMS)
    assert seen.tolist() == expected


def test_pool_draws_distinct_items_as_often_as_its_correction_says():
    pool = NegativePool(np.repeat([1, 2, 3, 4], [400, 16, 9, 4]), 6, 3, 0.5)
    expected = np.array([0, 1, 0.8, 0.6, 0.4, 0.2])
    rng, counts = np.random.default_rng(0), np.zeros(6)
    for _ in range(2000):
        pool.shuffle(rng)
        (items,), (correction,) = pool.sample(rng, np.array([1]))
        assert len(set(items)) == 3
        assert np.allclose(np.exp(-correction), expected[items])
        counts[items] += 1
    assert counts / 2000 == pytest.approx(expected, abs=0.04)


def test_pool_favours_its_inputs_buckets_and_the_correction_undoes_that():
    pool = NegativePool(np.arange(1, 13).repeat(np.arange(1, 13)), 13, 5, 0.5, bucket_share=0.6)
    buckets = np.array([0, 5, 0, 2, 5, 0, 2, 5, 0, 2, 5, 0, 2])
    rng, counts, corrected = np.random.default_rng(0), np.zeros(13), np.zeros(13)
    for _ in range(3000):
        pool.shuffle(rng, buckets)
        (items,), (correction,) = pool.sample(rng, np.array([1, 4]))
        np.add.at(counts, items, 1 / 3000)
        np.add.at(corrected, items, np.exp(correction) / 3000)
    assert counts[buckets == 5].sum() == pytest.approx(3 + 0.4 * pool.inclusion[buckets == 5].sum(), abs=0.05)
    assert corrected == pytest.approx([0] + [1] * 12, abs=0.12)


def test_a_large_pool_is_the_whole_catalogue():
    pool, rng = NegativePool(np.array([1, 1, 1, 2]), 5, 100, 0.5, bucket_share=0.6), np.random.default_rng(0)
    pool.shuffle(rng, np.arange(5))
    (items,), (correction,) = pool.sample(rng, np.array([1]))
    assert items.tolist() == [1, 2, 3, 4]
    assert correction == pytest.approx(0, abs=1e-6)
