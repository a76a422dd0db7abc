"""A run that is stopped in any way goes on to exactly the result of an unbroken one."""

import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from recbole.trainer import Trainer

from recbole_guesr import UserError, register, train
from recbole_guesr.cli import main
from recbole_guesr.host.checkpoints import load_checkpoint
from tests.support import rows_of, walks, write_dataset

SETTINGS = {"epochs": 4, "MAX_ITEM_LIST_LENGTH": 4, "train_batch_size": 64, "show_progress": False}


@pytest.fixture(autouse=True)
def shop():
    write_dataset(rows_of(walks()), categories={f"i{item}": f"c{item % 4}" for item in range(30)})


def outcome(record):
    weights = load_checkpoint(record["checkpoint"])["state_dict"]
    keys = ("valid_curve", "best_epoch", "best_valid_result", "test_result")
    return [record[key] for key in keys], {name: tensor.tolist() for name, tensor in weights.items()}


def fail_on_call(monkeypatch, owner, name, number, error):
    original, calls = getattr(owner, name), []

    def failing(*args, **kwargs):
        calls.append(None)
        if len(calls) == number:
            raise error
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("model", ["GUESR", "BPR", "BERT4Rec", "ESASRec"])
def test_ctrl_c_then_resume_equals_an_unbroken_run(model, monkeypatch):
    expected = outcome(train(model, "shop", checkpoint_dir="whole", **SETTINGS))
    fail_on_call(monkeypatch, Trainer, "_valid_epoch", 3, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt, match="--resume=saved"):
        train(model, "shop", **SETTINGS)
    assert outcome(train(resume="saved")) == expected


@pytest.mark.parametrize("write", range(2, 7))
def test_a_full_disk_at_any_write_loses_no_finished_epoch(write, monkeypatch):
    settings = SETTINGS | {"epochs": 3}
    expected = outcome(train("GUESR", "shop", checkpoint_dir="whole", **settings))
    fail_on_call(monkeypatch, torch, "save", write, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(UserError, match=r"No space left on device.*--resume=saved"):
        train("GUESR", "shop", **settings)
    assert all(load_checkpoint(path) for path in Path("saved").iterdir() if path.suffix != ".json")
    assert outcome(train(resume="saved")) == expected


def test_kill_9_then_resume_equals_an_unbroken_run(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as in this process: the number of threads changes rounding
    flags = [f"--{key}={value}" for key, value in (SETTINGS | {"epochs": 12, "stopping_step": 12}).items()]
    command = [sys.executable, "-m", "recbole_guesr", "train", "--dataset=shop", "--resume=saved", *flags]
    for moment in ("Epoch 2", "Epoch 6"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if line.startswith(moment))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    resumed = train(resume="saved")
    whole = train("GUESR", "shop", checkpoint_dir="whole", **SETTINGS | {"epochs": 12, "stopping_step": 12})
    assert outcome(resumed) == outcome(whole)
    assert sorted(path.suffix for path in Path("saved").iterdir()) == [".json", ".pth", ".resume"]


def test_a_run_that_reached_its_limit_takes_more_epochs_even_after_a_move():
    train("GUESR", "shop", **SETTINGS | {"epochs": 2})
    Path("saved").rename("moved")
    assert outcome(train(resume="moved", epochs=4)) == outcome(train("GUESR", "shop", **SETTINGS))


def test_a_finished_run_is_only_reported():
    first = train("BPR", "shop", **SETTINGS | {"epochs": 50, "stopping_step": 0})
    assert len(first["epoch_seconds"]) < 50
    assert train(resume="saved", epochs=99) == first


def test_a_refitted_model_is_never_tested():
    first = train("GUESR", "shop", **SETTINGS)
    refitted = train(resume="saved", refit=True)
    assert refitted == first | {"refit": refitted["refit"]}
    assert train(resume="saved", epochs=9) == refitted


def test_changed_data_or_settings_are_refused():
    train("BPR", "shop", **SETTINGS)
    with pytest.raises(UserError, match=r"ran with learning_rate=0\.001, not 0\.5"):
        train(resume="saved", learning_rate=0.5)
    write_dataset(rows_of(walks(seed=1)))
    with pytest.raises(UserError, match="have changed"):
        train(resume="saved")


def test_no_run_or_a_damaged_one_is_status_2(capsys):
    assert main(["train", "--resume=nowhere"]) == 2
    assert "holds no run to resume" in capsys.readouterr().err
    train("Pop", "shop")
    (journal,) = Path("saved").glob("*.resume")
    journal.write_bytes(journal.read_bytes()[:-100])
    assert main(["train", "--resume=saved"]) == 2
    assert "truncated" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_keeps_the_best_model(monkeypatch):
    from recbole_guesr.models.guesr.model import GUESR

    original = GUESR.calculate_loss
    broken = lambda model, batch: original(model, batch) * (torch.inf if list(Path().rglob("*.pth")) else 1)  # noqa: E731
    monkeypatch.setattr(GUESR, "calculate_loss", broken)
    with pytest.raises(UserError, match=r"not finite in epoch 2.*best model so far is saved/GUESR"):
        train("GUESR", "shop", **SETTINGS)
    (best,) = Path("saved").glob("*.pth")
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(best)["state_dict"].values())


@pytest.fixture
def first_release_run():
    """Two epochs on generated data. Never replace these files: users hold files like them."""
    Path("dataset/shop/shop.item").unlink()
    shutil.copytree(Path(__file__).with_name("format-1"), "saved")


def test_a_run_of_format_1_goes_on_under_the_settings_that_it_had(first_release_run):
    record = train(resume="saved", epochs=4)
    assert [point["score"] for point in record["valid_curve"][:2]] == [0.7624, 0.7594]
    assert len(record["valid_curve"]) == 4
    assert min(point["score"] for point in record["valid_curve"]) > 0.7
    kept = {"n_negatives": 512, "bucket_negatives": 0, "earliness_weight": 0, "weight_decay": 0.5}
    assert kept.items() <= record["settings"].items()


def test_recbole_opens_a_checkpoint_of_format_1_with_the_scores_that_it_had(first_release_run, monkeypatch):
    register()
    from recbole.quick_start import load_data_and_model

    monkeypatch.setattr(sys, "argv", [""])
    config, model, *_, test = load_data_and_model(str(*Path("saved").glob("*.pth")))
    assert Trainer(config, model).evaluate(test, load_best_model=False)["ndcg@10"] == 0.8081
