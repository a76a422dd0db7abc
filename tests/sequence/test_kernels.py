"""Each kernel against the plain torch that it stands for."""

import numpy as np
import pytest
import torch

from recbole_guesr.compiled import kernel
from recbole_guesr.compiled.by_hand import matrices
from recbole_guesr.compiled.lanes import LANES, exp, load, store
from recbole_guesr.sequence.kernels.encoder import encoded
from recbole_guesr.sequence.kernels.routing import routed_interests
from recbole_guesr.sequence.network import InterestNetwork
from recbole_guesr.sequence.packing import Segments


@kernel
def exponentials(powers, out, rows):
    for row in range(rows):
        for at in range(0, out.shape[1], LANES):
            store(out, row, at, exp(load(powers, row, at)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2**-8)])
def test_lanes_are_exact_to_their_type_and_stay_in_their_row(dtype, tolerance):
    powers, out = torch.linspace(-40, 40, 3 * 37).view(3, 37), torch.zeros(3, 37, dtype=dtype)
    exponentials(*matrices(powers, out), 2)
    torch.testing.assert_close(out[:2].float(), powers[:2].exp(), atol=0, rtol=tolerance)
    assert not out[2].any()


def quintic_gelu(values):
    near = values.float().clamp(-6, 6)
    share = torch.sigmoid(near * (1.59501577 + 7.4011292e-2 * near**2 - 7.03033577e-4 * near**4))
    return (values.float() * share).to(values.dtype)


def test_the_kernels_gelu_is_close_to_the_exact_one():
    values = torch.linspace(-20, 20, 4_001)
    torch.testing.assert_close(quintic_gelu(values), torch.nn.functional.gelu(values), atol=3e-5, rtol=0)


def segments_of(rows, width, dtype):
    columns, opens = np.arange(width), np.random.default_rng(0).random((rows, width)) < 0.08
    positions = columns - np.maximum.accumulate(columns * opens, axis=1)
    return Segments(torch.from_numpy(positions), torch.arange(rows * width - width // 2), dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("width", "options"),
    [
        (48, {}),
        (37, {"size": 21, "n_heads": 3, "inner_size": 19, "n_interests": 3, "rounds": 3}),
        (1, {"n_heads": 1, "n_interests": 1, "rounds": 1, "residual": False, "dropout": 0.0}),
        (20, {"inner_size": 19, "recency_weight": 0.0}),
        (20, {"attention_dropout": 0.3}),
    ],
    ids=str,
)
def test_the_network_and_its_gradients_equal_plain_torch(width, options, dtype, monkeypatch):
    monkeypatch.setattr("torch.nn.functional.gelu", quintic_gelu)
    torch.manual_seed(0)
    sizes = {"size": 32, "inner_size": 48, "n_layers": 2, "n_heads": 2, "max_length": 50, "n_interests": 2}
    usual = {"rounds": 2, "residual": True, "dropout": 0.2, "attention_dropout": 0.0, "recency_weight": 1.0}
    network = InterestNetwork(**sizes | usual | options)
    for weights in network.parameters():
        weights.data += 0.1 * torch.randn_like(weights)
    for weights in network.capsules.parameters():  # sharp routing turns bfloat16's rounding into noise
        weights.data *= 0.5
    vectors = torch.randn(5, width, network.arguments["size"], requires_grad=True)

    def fused(vectors, segments):
        return routed_interests(network.capsules, encoded(network.encoder, vectors, segments), segments)

    def results(encode, dtype):
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            interests = encode(vectors.to(dtype), segments_of(5, width, dtype)).float()
        grads = torch.autograd.grad(interests, [vectors, *network.parameters()], torch.randn(interests.shape))
        return [interests, *grads]

    exact, plain = results(network.encode, torch.float32), results(network.encode, dtype)
    for fast, slow, right in zip(results(fused, dtype), plain, exact, strict=True):
        assert (fast - right).norm() <= 3 * (slow - right).norm() + 2e-4 * (right.norm() + 0.1)
