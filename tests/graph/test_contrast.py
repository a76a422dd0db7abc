import numpy as np
import pytest
import torch
from scipy import sparse

from recbole_guesr.graph.buckets import Buckets, assign_buckets, attribute_buckets
from recbole_guesr.graph.contrast import ContrastiveLoss, ContrastSampler, info_nce
from recbole_guesr.graph.views import ViewSampler, level_sizes

EDGES = np.array(
    [[0, 0, 0, 0, 0], [0, 0, 0.6, 0.2, 0], [0, 0.6, 0, 0.1, 0], [0, 0.2, 0.1, 0, 0], [0, 0, 0, 0, 0]]
)


def attributes_of(values):
    """One set of value numbers for each item."""
    return sparse.csr_matrix([[value in each for value in range(6)] for each in values], dtype=np.float32)


def test_neighbours_are_drawn_in_proportion_to_edge_weight():
    views = ViewSampler(sparse.csr_array(EDGES), 2, 2).sample(np.full(20_000, 1), np.random.default_rng(0))
    steps = EDGES[1:4, 1:4] / EDGES[1:4].sum(axis=1, keepdims=True)
    for node, expected in [(0, [1, 0, 0]), (2, steps[0]), (5, steps[0] @ steps)]:
        assert np.bincount(views[:, node], minlength=4)[1:] / len(views) == pytest.approx(expected, abs=0.015)
    assert (EDGES[views[:, [1, 1, 2, 2]], views[:, 3:]] > 0).all()


@pytest.mark.parametrize("edges", [EDGES, np.zeros((5, 5))])
def test_an_isolated_item_is_its_own_view(edges):
    views = ViewSampler(sparse.csr_array(edges), 2, 3).sample(np.array([4]), np.random.default_rng(0))
    assert views.tolist() == [[4] * 13]


@pytest.mark.parametrize(("depth", "fanout"), [(1, 1), (1, 3), (2, 2), (3, 2)])
def test_view_encoding_equals_lightgcn_on_the_tree(depth, fanout):
    nodes = sum(level_sizes(depth, fanout))
    links = torch.zeros(nodes, nodes)
    for child in range(1, nodes):
        links[child, (child - 1) // fanout] = links[(child - 1) // fanout, child] = 1
    links /= torch.outer(links.sum(0), links.sum(0)).sqrt()
    table, view = torch.randn(7, 4), torch.randint(7, (nodes,))
    loss = ContrastiveLoss(depth, fanout, 0.5)
    torch.nn.init.normal_(loss.layer_logits)
    layer, expected = table[view], 0
    for weight in loss.layer_logits.softmax(0):
        expected, layer = expected + weight * layer[0], links @ layer
    torch.testing.assert_close(loss.encode(table, view[None])[0], expected)


def test_info_nce_equals_a_loop_over_anchors():
    first, second = torch.randn(2, 5, 3)
    negatives = (torch.rand(5, 5) < 0.6).fill_diagonal_(False)
    negatives[0] = False
    losses = []
    for anchor in range(5):
        odds = (torch.cosine_similarity(first[anchor, None], second) / 0.3).exp()
        others = 4 * odds[negatives[anchor]].mean() if negatives[anchor].any() else 0
        losses.append(-(odds[anchor] / (odds[anchor] + others)).log())
    torch.testing.assert_close(info_nce(first, second, negatives, 0.3), torch.stack(losses).mean())


def test_bucket_assignment_equals_equation_3():
    torch.manual_seed(0)
    embeddings, first, current = torch.randn(60, 2), torch.randint(4, (60,)), torch.randint(3, (60,))
    centres = torch.stack([embeddings[current == bucket].mean(0) for bucket in range(3)])
    expected = []
    for vector, prior in zip(embeddings, first, strict=True):
        distances = (vector - centres).square().sum(1)
        scores = [
            0.1 * (bucket == prior) - 0.9 * 3 * distances[bucket] / distances.sum() for bucket in range(3)
        ]
        expected.append(int(np.argmax(scores)))
    assert assign_buckets(embeddings, current, first, 0.9).tolist() == expected
    assert assign_buckets(embeddings, first, first, 0.0).tolist() == first.tolist()


def test_first_buckets_skip_universal_and_rare_values():
    values = [{0, 1}, {0, 1, 2}, {0, 1}, {0, 2}, {0, 2, 3}, {0, 4}, {0, 1}, {0}]
    assert attribute_buckets(attributes_of(values), 8).tolist() == [0, 0, 0, 1, 1, 2, 0, 2]
    assert attribute_buckets(attributes_of(values), 2).tolist() == [0, 0, 0, 1, 1, 1, 0, 1]


@pytest.mark.parametrize("attributes", [None, attributes_of([{1}] * 7), attributes_of([set()] * 7)])
def test_buckets_are_k_means_without_a_usable_attribute(attributes):
    buckets = Buckets(7, attributes, 2, 0.1)
    buckets.refresh(torch.tensor([[99.0], [0], [0.1], [0.2], [5], [5.1], [5.2]]))
    assert not buckets.from_attribute
    assert buckets.current.tolist() == [0, 0, 0, 1, 1, 1]


def test_negatives_are_exactly_the_anchors_in_other_buckets():
    buckets = Buckets(41, None, 4, 1.0)
    buckets.refresh(torch.randn(41, 3))
    views = ViewSampler(sparse.csr_array((41, 41)), 1, 2)
    drawn, negatives = ContrastSampler(views, buckets, 41, 25).sample(np.random.default_rng(0))
    anchors = drawn[0, :, 0]
    assert np.array_equal(anchors, drawn[1, :, 0])
    assert len(set(anchors) - {0}) == 25
    assert negatives.tolist() == [
        [bool(buckets.current[a - 1] != buckets.current[b - 1]) for b in anchors] for a in anchors
    ]
    _, negatives = ContrastSampler(views, None, 41, 25).sample(np.random.default_rng(0))
    assert np.array_equal(negatives, ~np.eye(25, dtype=bool))
