import pytest
import torch
from hypothesis import given

from recbole_guesr.sequence.averaging import WeightAverage
from recbole_guesr.sequence.dropout import StripDropout
from recbole_guesr.sequence.encoder import RECENCY_DECAY, SelfAttention, recency_mean
from recbole_guesr.sequence.interests import route, squash
from recbole_guesr.sequence.network import InterestNetwork
from recbole_guesr.sequence.packing import Segments, prefix_mask
from tests.sequence.support import N_ITEMS, histories

ONE_SEGMENT = prefix_mask(torch.arange(5)[None], torch.float32)


def make_network():
    torch.manual_seed(0)
    sizes = {"size": 8, "inner_size": 16, "n_layers": 2, "n_heads": 2, "max_length": 72, "n_interests": 3}
    return InterestNetwork(
        **sizes, rounds=3, residual=True, dropout=0.5, attention_dropout=0.5, recency_weight=1.0
    ).eval()


@given(histories)
def test_packed_interests_at_all_positions_equal_a_loop_over_prefixes(sequences):
    network, table = make_network(), torch.randn(N_ITEMS, 8)
    items = torch.tensor([[item for each in sequences for item in each]])
    positions = torch.tensor([[place for each in sequences for place in range(len(each))]])
    network.training = True  # routes whole rows, and leaves its layers' dropout off
    packed = network.encode(table[items], Segments(positions, torch.arange(items.numel())))
    network.eval()
    prefixes = [each[: end + 1] for each in sequences for end in range(len(each))]
    looped = [network(table, torch.tensor([prefix]), torch.tensor([len(prefix)])) for prefix in prefixes]
    torch.testing.assert_close(packed, torch.cat(looped, dim=1), atol=1e-4, rtol=1e-4)


def test_a_later_item_never_changes_an_earlier_output():
    network, vectors, places = make_network(), torch.randn(1, 6, 8), torch.arange(6)
    before = network.encode(vectors, Segments(places[None], places))
    vectors[0, 4] = torch.randn(8)
    after = network.encode(vectors, Segments(places[None], places))
    assert torch.equal(before[:, :4], after[:, :4])
    assert (before[:, 4:] != after[:, 4:]).any(dim=-1).all()


def test_routing_equals_equation_4():
    patterns, queries = torch.randn(1, 5, 4), torch.randn(1, 5, 2, 4)
    routed = route(patterns, queries, ONE_SEGMENT, 3)
    for end in range(5):
        for capsule in range(2):
            prefix = patterns[0, : end + 1]
            agreement = prefix @ queries[0, end, capsule]
            for _ in range(3):
                hidden = agreement.softmax(0) @ prefix
                output = hidden.norm() ** 2 / (1 + hidden.norm() ** 2) * hidden / hidden.norm()
                agreement = agreement + prefix @ output
            torch.testing.assert_close(routed[0, end, capsule], output)


def test_squash_has_a_finite_gradient_at_zero():
    zero = torch.zeros(3, requires_grad=True)
    squash(zero).sum().backward()
    assert zero.grad.isfinite().all()


def test_attention_equals_torchs_own():
    attention, states = SelfAttention(8, 2, 5, 0.0), torch.randn(1, 5, 8)
    reference = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = attention.project.weight, attention.project.bias
    reference.out_proj = attention.merge
    back = torch.arange(5)[:, None] - torch.arange(5)
    bias = attention.distance_bias[:, back].masked_fill(back < 0, -torch.inf)
    torch.testing.assert_close(
        attention(states, ONE_SEGMENT), reference(states, states, states, attn_mask=bias)[0]
    )


def test_recency_mean_weights_items_by_age():
    states, weights = torch.randn(1, 5, 4), RECENCY_DECAY ** torch.tensor([2.0, 1, 0])
    torch.testing.assert_close(
        recency_mean(states, ONE_SEGMENT)[0, 2], weights @ states[0, :3] / weights.sum()
    )


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_at_its_rate_anew_each_time_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropout, ones = StripDropout(rate), torch.ones(20_001, 8)
    dropped = dropout(ones)
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 8, abs=0.015)
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)
    twice = ((dropped == 0) & (dropout(ones) == 0)).float().mean().item()
    assert twice == pytest.approx(rate**2, abs=0.015)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize(("share", "expected"), [(1.0, 2.5), (0.5, 3.0), (0.0, 4.0)])
def test_parameters_hold_the_average_except_while_training(share, expected):
    weight = torch.zeros(1)
    average = WeightAverage([weight], share)
    for _ in range(2):
        with average.training():
            for _ in range(2):
                weight += 1
                average.update()
    assert weight.item() == pytest.approx(expected)


def test_a_long_average_that_skips_steps_reaches_as_far_back():
    weight = torch.zeros(1)
    average, expected = WeightAverage([weight], 0.2), 0
    with average.training():
        for step in range(1000):
            weight += 1
            average.update()
            expected += (step + 1 - expected) / (1 + 0.2 * step)
    assert weight.item() == pytest.approx(expected, rel=0.01)
