import gc

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """RecBole writes logs and checkpoints under the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Each run of a comparison collects garbage, which would walk all the imported libraries again."""
    gc.freeze()
