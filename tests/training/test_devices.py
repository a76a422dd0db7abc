import sys

import pytest
import torch
from recbole.utils import utils

from recbole_guesr import load, register, train
from recbole_guesr.host.checkpoints import save_checkpoint
from recbole_guesr.loaders import ranking
from tests.support import loaders_for, rows_of, walks, write_dataset


@pytest.fixture
def load_data_and_model(monkeypatch):
    register()
    from recbole.quick_start import load_data_and_model

    monkeypatch.setattr(sys, "argv", ["script"])
    write_dataset(rows_of(walks()))
    return load_data_and_model


def report_gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_file_from_a_gpu_that_is_missing_here_runs_on_the_cpu(load_data_and_model, monkeypatch, gpus):
    record = train("GUESR", "shop", epochs=1, use_gpu=False)
    path = record["checkpoint"]
    expected = load(path).recommend(["u1"])
    checkpoint = torch.load(path)
    checkpoint["config"].final_config_dict.update(device=torch.device("cuda", 1), gpu_id="1", use_gpu=True)
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        save_checkpoint(checkpoint, path)
    report_gpus(monkeypatch, gpus)
    assert load(path).recommend(["u1"]).equals(expected)
    config, model, *_, test_data = load_data_and_model(path)
    trainer = utils.get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    # With its progress bar, RecBole's trainer reports the memory of the GPU that it believes it uses.
    assert trainer.evaluate(test_data, model_file=path, show_progress=True) == record["test_result"]


def test_a_gpu_evaluates_in_larger_blocks(monkeypatch):
    write_dataset(rows_of(walks()))
    monkeypatch.setattr(ranking, "SCORES_PER_BLOCK", 1)
    _, on_cpu, _ = loaders_for("GUESR", use_gpu=False)
    on_cpu.config["device"] = torch.device("cuda")
    assert len(ranking.RankingDataLoader(on_cpu.config, on_cpu.dataset, None)) == 1 < len(on_cpu)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("model", ["GUESR", "ESASRec"])
@pytest.mark.parametrize("first_on_gpu", [True, False])
def test_a_run_learns_on_one_device_and_goes_on_on_the_other(load_data_and_model, model, first_on_gpu):
    begun = train(model, "shop", epochs=2, train_batch_size=32, use_gpu=first_on_gpu)
    finished = train(resume="saved", epochs=12, use_gpu=not first_on_gpu)
    assert begun["settings"]["device"].startswith("cuda") == first_on_gpu
    assert finished["settings"]["device"].startswith("cuda") != first_on_gpu
    assert finished["test_result"]["ndcg@10"] > 0.5
