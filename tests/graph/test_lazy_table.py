"""The lazy table against torch's dense AdamW and a dense average."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from recbole_guesr.graph import lazy_table
from recbole_guesr.graph.lazy_table import LazyTable, Read
from recbole_guesr.graph.sums import rows_of, weighted_sums

ROWS, SIZE, STEPS = 200, 21, 150


def loss_of(table, step, scale):
    """Row 0 is read in every step, most rows seldom, and the last twenty never."""
    generator = torch.Generator().manual_seed(step)
    members = ((ROWS - 20) * torch.rand(4, 3, generator=generator) ** 2).long()
    shares = torch.rand(4, 3, generator=generator).round(decimals=1)
    wanted = torch.randn(4, SIZE, generator=generator)
    sums = weighted_sums(table, members, shares) + rows_of(table, members[:, 0] * (step % 2))
    return scale * (sums - wanted).square().sum()


def trained(lazily, scale, parts=1):
    weights = torch.randn(ROWS, SIZE, generator=torch.Generator().manual_seed(0)).requires_grad_()
    average, optimizer = weights.detach().clone(), torch.optim.AdamW([weights], 0.02, weight_decay=0.3)
    for epoch in (range(STEPS), range(STEPS, 2 * STEPS)):
        table = LazyTable(weights, average, optimizer) if lazily else weights
        for step in epoch:
            rate = 0 if step % 3 else 1 / (1 + 0.1 * step)
            optimizer.param_groups[0]["lr"] *= 0.995
            optimizer.zero_grad()
            loss_of(table, step, scale).backward()
            if lazily:
                gradients = [read._replace(values=read.values.grad.numpy()) for read in table.take_reads()]
                with ThreadPoolExecutor(parts) as pool:
                    table.step(gradients, rate, pool.map, parts)
            else:
                optimizer.step()
                average.lerp_(weights.detach(), rate)
        if lazily:
            table.catch_up()
    return {"weights": weights.detach(), "average": average, **optimizer.state[weights]}


@pytest.mark.parametrize("longest_wait", [7, 2_048])
@pytest.mark.parametrize(("scale", "tolerance"), [(1, 2e-5), (1e-6, 2e-3)], ids=["usual", "near epsilon"])
def test_weights_moments_and_average_equal_the_dense_ones(monkeypatch, longest_wait, scale, tolerance):
    monkeypatch.setattr(lazy_table, "LONGEST_WAIT", longest_wait)
    lazy, dense = trained(True, scale), trained(False, scale)
    assert lazy.keys() == dense.keys()
    for name, right in dense.items():
        assert (lazy[name] - right).norm() <= tolerance * right.norm(), name


def test_the_number_of_threads_changes_no_bit_of_a_step():
    alone, shared = trained(True, 1), trained(True, 1, parts=3)
    assert all(torch.equal(alone[name], shared[name]) for name in alone)


def test_rows_catch_up_after_a_step_that_was_cut_short():
    weights = torch.ones(2, SIZE)
    table = LazyTable(weights, weights.clone(), torch.optim.AdamW([weights], 0.1, weight_decay=1))
    read = Read(np.array([[0], [1]]), np.ones((2, 1), np.float32), np.ones((2, SIZE), np.float32))

    def first_part_only(update, starts, stops):
        update(starts[0], stops[0])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        table.step([read], 1, first_part_only, parts=2)
    table.catch_up()
    torch.testing.assert_close(weights, torch.tensor([[0.8], [0.9]]).expand(2, SIZE))
