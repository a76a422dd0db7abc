import sys

import pytest
import torch

from recbole_guesr import load, register, train
from recbole_guesr.host.checkpoints import save_checkpoint
from tests.support import rows_of, walks, write_dataset


@pytest.fixture
def load_data_and_model(monkeypatch):
    register()
    from recbole.quick_start import load_data_and_model

    monkeypatch.setattr(sys, "argv", ["script"])
    write_dataset(rows_of(walks()))
    return load_data_and_model


def test_a_file_from_a_gpu_that_is_missing_here_loads_on_the_cpu(load_data_and_model, monkeypatch):
    path = train("GUESR", "shop", epochs=1, use_gpu=False)["checkpoint"]
    expected = load(path).recommend(["u1"])
    checkpoint = torch.load(path)
    checkpoint["config"]["device"] = torch.device("cuda", 99)
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:99")
        save_checkpoint(checkpoint, path)
    assert load(path).recommend(["u1"]).equals(expected)
    model = load_data_and_model(path)[1]
    assert torch.equal(model.item_embedding.weight, checkpoint["state_dict"]["item_embedding.weight"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model", ["GUESR", "ESASRec"])
@pytest.mark.parametrize("first_on_gpu", [True, False])
def test_a_run_learns_on_one_device_and_goes_on_on_the_other(load_data_and_model, model, first_on_gpu):
    begun = train(model, "shop", epochs=2, train_batch_size=32, use_gpu=first_on_gpu)
    finished = train(resume="saved", epochs=12, use_gpu=not first_on_gpu)
    assert begun["settings"]["device"].startswith("cuda") == first_on_gpu
    assert finished["settings"]["device"].startswith("cuda") != first_on_gpu
    assert finished["test_result"]["ndcg@10"] > 0.5
