from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.graph import girg
from recbole_guesr.graph.girg import ItemGraph, cooccurrence
from recbole_guesr.graph.layer import NEIGHBOUR_SHARE, OWN_SHARE, EdgeHoldout, GraphLayer
from tests.sequence.support import N_ITEMS, flat, histories


def slow_weights(sequences, window, skipped=()):
    """Eq. 1, without the edges back from the (user, place) pairs in `skipped`."""
    weights = np.zeros((N_ITEMS, N_ITEMS))
    for user, items in enumerate(sequences):
        for later in range(len(items)):
            for earlier in range(max(0, later - window), later):
                if items[earlier] != items[later] and (user, later) not in skipped:
                    weights[items[earlier], items[later]] += 1 / (later - earlier)
    return weights + weights.T


def graph_of(sequences, window=2, threshold=0.0, weighted=True):
    return ItemGraph(*flat(sequences), N_ITEMS, window, threshold, weighted)


def test_worked_example():
    sequences = [[1, 2, 3], [2, 1, 2]]
    raw = np.array([[0, 3, 0.5], [3, 0, 1], [0.5, 1, 0]])
    degree = np.array([3.5, 4, 1.5])
    assert cooccurrence(*flat(sequences), N_ITEMS, 2).toarray()[1:4, 1:4] == pytest.approx(raw)
    assert graph_of(sequences).edges.toarray()[1:4, 1:4] == pytest.approx(
        raw / np.sqrt(np.outer(degree, degree))
    )


@given(histories, st.integers(1, 5))
def test_weights_equal_a_loop_over_pairs(sequences, window):
    assert cooccurrence(*flat(sequences), N_ITEMS, window).toarray() == pytest.approx(
        slow_weights(sequences, window)
    )


def test_threshold_drops_the_weak_edges_only():
    full = graph_of([[1, 2, 3], [2, 1, 2]]).edges.toarray()
    kept = graph_of([[1, 2, 3], [2, 1, 2]], threshold=0.3).edges
    assert kept.nnz == 4
    assert kept.toarray() == pytest.approx(full * (full >= 0.3))


def test_unweighted_graph_counts_a_pair_once():
    edges = graph_of([[1, 2, 1, 2, 3]], window=1, weighted=False).edges
    assert edges[2, 1] == edges[2, 3] == pytest.approx(2**-0.5)


@given(histories, st.integers(0, 4))
def test_strongest_edges_are_the_heaviest_in_blocks_too(sequences, count):
    dense = graph_of(sequences).edges.toarray()
    with mock.patch.object(girg, "EDGES_PER_BLOCK", 3):
        neighbours, weights = graph_of(sequences).strongest(count)
    assert np.array_equal(weights, -np.sort(-dense)[:, :count])
    assert np.array_equal(weights, np.take_along_axis(dense, neighbours, axis=1))


def test_a_graph_past_the_limit_keeps_each_items_strongest_edges(monkeypatch):
    sequences = [[1, 2, 3, 4, 5], [2, 1, 2, 4]]
    full = graph_of(sequences).edges.toarray()
    monkeypatch.setattr(girg, "MAX_EDGES", N_ITEMS)
    monkeypatch.setattr(girg, "FEWEST_KEPT", 1)
    assert np.array_equal(
        graph_of(sequences).edges.toarray(), full * (full == full.max(axis=1, keepdims=True))
    )


def test_layer_mixes_in_a_weighted_mean_and_isolated_items_get_none():
    graph, table = graph_of([[1, 2, 3], [2, 1, 2], [4]]), torch.randn(N_ITEMS, 3)
    vectors = GraphLayer(*graph.strongest(3))(table, torch.tensor([3, 4]))
    edges = torch.tensor(graph.edges.toarray()[3])
    torch.testing.assert_close(
        vectors[0], OWN_SHARE * table[3] + NEIGHBOUR_SHARE * edges @ table / edges.sum()
    )
    torch.testing.assert_close(vectors[1], OWN_SHARE * table[4])


@pytest.mark.parametrize("weighted", [True, False])
@given(histories, st.integers(1, 3), st.randoms())
def test_holdout_equals_the_weights_counted_without_the_targets(weighted, sequences, window, random):
    items, offsets = flat(sequences)
    graph = graph_of(sequences, window, weighted=weighted)
    chosen = [
        (u, t) for u, each in enumerate(sequences) for t in range(1, len(each)) if random.random() < 0.5
    ]
    users, depths = np.array(chosen, dtype=int).reshape(-1, 2).T
    touched = np.array(sorted(random.sample(range(N_ITEMS), 5)))
    holdout = EdgeHoldout(graph, 3)
    counted = slow_weights(sequences, window, chosen)
    expected = (counted if weighted else counted > 0) * np.outer(graph.scale, graph.scale)
    expected = np.take_along_axis(expected, holdout.neighbours, axis=1)[touched]
    actual = holdout.weights_without(touched, items, offsets[users] + depths, depths)
    assert actual == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(actual == 0, expected == 0)
