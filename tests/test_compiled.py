import pytest
import torch
from numba.core.caching import CompileResultCacheImpl

from recbole_guesr.compiled import kernel, memory_of, read


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_entries_are_read_as_torch_does(dtype):
    stored = (torch.randn(50, generator=torch.Generator().manual_seed(0)) * 100).to(dtype)
    assert [read(entry) for entry in memory_of(stored)] == stored.tolist()


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(CompileResultCacheImpl, "_locator_classes", [])
    assert kernel(lambda number: number + 1)(1) == 2
