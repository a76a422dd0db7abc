"""A run that is stopped in any way goes on to exactly the result of an unbroken one."""

import errno
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from recbole.trainer import Trainer

from recbole_guesr import UserError, load, register, train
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


def test_a_full_disk_at_any_write_loses_no_finished_epoch(monkeypatch):
    settings = SETTINGS | {"epochs": 2}
    expected = outcome(train("GUESR", "shop", checkpoint_dir="whole", **settings))
    for write in range(2, 7):
        fail_on_call(monkeypatch, torch, "save", write, OSError(errno.ENOSPC, "No space left on device"))
        with pytest.raises(UserError, match=r"No space left on device.*--resume=saved"):
            train("GUESR", "shop", **settings)
        assert all(load_checkpoint(path) for path in Path("saved").iterdir() if path.suffix != ".json")
        assert outcome(train(resume="saved")) == expected
        shutil.rmtree("saved")


def test_kill_9_then_resume_equals_an_unbroken_run(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as in this process: the number of threads changes rounding
    flags = [f"--{key}={value}" for key, value in (SETTINGS | {"epochs": 8, "stopping_step": 8}).items()]
    command = [sys.executable, "-m", "recbole_guesr", "train", "--dataset=shop", "--resume=saved", *flags]
    for moment in ("Epoch 2", "Epoch 5"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if line.startswith(moment))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    resumed = train(resume="saved")
    whole = train("GUESR", "shop", checkpoint_dir="whole", **SETTINGS | {"epochs": 8, "stopping_step": 8})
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


def test_a_higher_stopping_step_takes_an_early_stop_on_from_its_last_weights():
    settings = SETTINGS | {"epochs": 9, "embedding_size": 4}
    assert len(train("BPR", "shop", stopping_step=0, **settings)["epoch_seconds"]) < 5
    resumed = train(resume="saved", stopping_step=9)
    whole = train("BPR", "shop", checkpoint_dir="whole", stopping_step=9, **settings)
    assert outcome(resumed) == outcome(whole)
    assert train(resume="saved", stopping_step=9) == resumed


@pytest.mark.parametrize(
    ("model", "first", "change", "cause"),
    [
        ("BPR", {"epochs": 2}, {"epochs": 1}, "comes too late"),
        ("BPR", {"epochs": 2}, {"stopping_step": 99}, "Raise --epochs"),
        ("BPR", {"epochs": 50, "stopping_step": 1}, {"stopping_step": 0}, "from --stopping_step=2 up"),
        ("Pop", {}, {"epochs": 2}, "does not learn by epochs"),
        ("GUESR", {"epochs": 1, "weight_decay": 0.3}, {"weight_decay": "auto"}, r"0\.3, not 'auto'"),
    ],
)
def test_a_change_that_cannot_take_effect_is_refused_with_its_cause(model, first, change, cause):
    record = train(model, "shop", **SETTINGS | first)
    with pytest.raises(UserError, match=cause):
        train(resume="saved", **change)
    assert train(resume="saved") == record


@pytest.mark.parametrize("more", [{"weight_decay": "auto"}, {"refit": True}, {"topk": 10}])
def test_the_very_same_command_can_be_repeated(more):
    command = SETTINGS | {"epochs": 1, "resume": "saved"} | more
    assert train("GUESR", "shop", **command) == train("GUESR", "shop", **command)


@pytest.mark.parametrize("resumed", [False, True])
def test_a_run_that_is_still_going_cannot_be_resumed(resumed, monkeypatch):
    expected = outcome(train("BPR", "shop", checkpoint_dir="whole", **SETTINGS))
    if resumed:
        train("BPR", "shop", **SETTINGS | {"epochs": 2})
    validate = Trainer._valid_epoch

    def resume_meanwhile(*args, **kwargs):
        with pytest.raises(UserError, match="still going"):
            train(resume="saved")
        return validate(*args, **kwargs)

    monkeypatch.setattr(Trainer, "_valid_epoch", resume_meanwhile)
    assert outcome(train("BPR", "shop", resume="saved", **SETTINGS)) == expected


@pytest.mark.parametrize("finished", [False, True])
def test_a_lost_checkpoint_is_named_before_any_training(finished, monkeypatch):
    fail_on_call(monkeypatch, Trainer, "_valid_epoch", 0 if finished else 3, KeyboardInterrupt)
    with suppress(KeyboardInterrupt):
        train("BPR", "shop", **SETTINGS)
    (checkpoint,) = Path("saved").glob("*.pth")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"\.pth is truncated or damaged"):
        train(resume="saved")
    checkpoint.unlink()
    with pytest.raises(UserError, match=r"\.pth is missing"):
        train(resume="saved")


def test_a_model_that_was_updated_in_place_is_not_overwritten():
    path = Path(train("GUESR", "shop", **SETTINGS | {"epochs": 1})["checkpoint"])
    load(path).update(forget="u1").save(path)
    updated = path.read_bytes()
    with pytest.raises(UserError, match="resuming its run would undo that"):
        train(resume="saved", epochs=2)
    assert path.read_bytes() == updated


def test_a_refitted_model_is_never_tested():
    first = train("GUESR", "shop", **SETTINGS)
    refitted = train(resume="saved", refit=True)
    assert refitted == first | {"refit": refitted["refit"]}
    with pytest.raises(UserError, match=r"epochs=9 can have no effect.*was refitted"):
        train(resume="saved", epochs=9)
    assert train(resume="saved") == refitted


def test_changed_data_or_settings_are_refused():
    train("BPR", "shop", **SETTINGS)
    with pytest.raises(UserError, match=r"ran with learning_rate=0\.001, not 0\.5"):
        train(resume="saved", learning_rate=0.5)
    write_dataset(rows_of(walks(seed=1)))
    with pytest.raises(UserError, match="has changed"):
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


def released_run(name):
    """Written by release 0.1.0, beside a shop.source.json, which its digest of the data covered."""
    Path("dataset/shop/shop.source.json").write_text("{}")
    shutil.copy("dataset/shop/shop.inter", "dataset/shop/shop.inter.bak")
    shutil.copytree(Path(__file__).with_name("released") / name, "saved")


def test_an_interrupted_run_of_the_release_goes_on_to_the_scores_that_it_would_have_had():
    released_run("interrupted")
    record = train(resume="saved", weight_decay="auto")
    kept = {"protocol": "loo", "evidence": False, "exclude_seen": True, "take_in_validation": False}
    assert kept.items() <= record["settings"].items()
    scores = [point["score"] for point in record["valid_curve"]]
    assert scores == pytest.approx([0.7823, 0.7988, 0.822, 0.8313], abs=0.01)


def test_an_early_stop_of_the_release_is_reported_and_cannot_go_on():
    released_run("stopped")
    assert train(resume="saved")["best_valid_result"]["ndcg@10"] == 0.2018
    with pytest.raises(UserError, match="kept no state"):
        train(resume="saved", stopping_step=5)
    Path("dataset/shop/shop.item").write_text("item_id:token\n")
    with pytest.raises(UserError, match="has changed"):
        train(resume="saved")


def test_auto_epochs_on_resume_leave_the_run_as_it_is():
    write_dataset([(user, (user + step) % 9, 1, step) for user in range(8) for step in range(5)], "few")
    record = train("GUESR", "few", epochs=1, evidence=False, hidden_size=8)
    assert train(resume="saved", epochs="auto") == record
