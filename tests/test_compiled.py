import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba.core.caching import CompileResultCacheImpl

from recbole_guesr.compiled import exp, kernel, like, memory_of, read


@given(st.floats(-60, 60, width=32))
def test_exp_has_five_digits(power):
    assert exp(np.float32(power)) == pytest.approx(math.exp(power), rel=1e-5, abs=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_entries_are_read_and_rounded_as_torch_does(dtype):
    values = torch.randn(50, generator=torch.Generator().manual_seed(0)) * 100
    stored = torch.empty(50, dtype=dtype)
    memory = memory_of(stored)
    memory[:] = [like(memory[0], value) for value in values.numpy()]
    assert torch.equal(stored, values.to(dtype))
    assert [read(entry) for entry in memory] == stored.tolist()


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(CompileResultCacheImpl, "_locator_classes", [])
    assert kernel(lambda number: number + 1)(1) == 2
