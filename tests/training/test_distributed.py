"""Two workers on loopback: on one node, and on two that share no folder."""

import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recbole.trainer import Trainer

from recbole_guesr import workers
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.loaders.packed import PackedBatches
from recbole_guesr.models.guesr.model import GUESR
from recbole_guesr.sequence.negatives import NegativePool
from tests.support import loaders_for, rows_of, shop_rows, walks, write_dataset
from tests.training.test_finishing import result

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
SETTINGS = {"train_batch_size": 128, "MAX_ITEM_LIST_LENGTH": 8, "use_gpu": False}
# One launch does several runs, since starting the workers takes longer than any of them.
JOB = f"""
import os, shutil, signal
from recbole.trainer import Trainer
from recbole_guesr import train, workers
from recbole_guesr.training.journal import Journal

settings, save, validate = {SETTINGS}, Journal.save, Trainer._valid_epoch

def copying(journal, snapshot, record=None):
    if record and not workers.rank() and not journal.record:
        shutil.copytree("future", "future-untested")
    save(journal, snapshot, record)
    if record and not workers.rank() and "refit" not in record:
        shutil.copytree("future", "future-tested", dirs_exist_ok=True)

def dying(trainer, *args, **kwargs):
    if workers.rank() and len(trainer.epoch_seconds) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return validate(trainer, *args, **kwargs)

with workers.joined():
    train(dataset="shop", epochs=6, resume="whole", **settings)
    Journal.save = copying
    train(dataset="visits", protocol="future", epochs=1, refit=True, resume="future", **settings)
    Journal.save = save
    train(resume="future-untested")
    train(resume="future-tested")
    Trainer._valid_epoch = dying
    train(dataset="shop", epochs=6, resume="broken", **settings)
"""
BOTH_WAYS = f"""
from recbole_guesr import GUESR, train, workers

class Plain(GUESR):
    pass

with workers.joined():
    for model in (GUESR, Plain):
        settings = dict({SETTINGS}, epochs=1, precision="float32", evidence=False)
        train(model, "shop", resume=model.__name__, **settings)
"""


def launch(*arguments, folders=(".", "second")):
    """Two workers, with a node for each folder. Returns each node's exit status and output."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    command = [*TORCHRUN, *address, f"--nnodes={len(folders)}", f"--nproc-per-node={2 // len(folders)}"]
    run = partial(subprocess.run, capture_output=True, text=True, timeout=600)
    with ThreadPoolExecutor() as nodes:
        jobs = [
            nodes.submit(run, [*command, f"--node-rank={rank}", *arguments], cwd=folder)
            for rank, folder in enumerate(folders)
        ]
    return [job.result() for job in jobs]


def finished(folder):
    assert [path.suffix for path in sorted(Path(folder).glob("[!.]*"))] == [".json", ".pth", ".resume"]
    return json.loads(next(Path(folder).glob("*.json")).read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_nodes_learn_report_exact_metrics_refit_and_survive_a_kill(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write_dataset(rows_of(walks(users=121)))
    visits = shop_rows(users=50, items=40).to_numpy()
    write_dataset(visits, "visits", "user_id:token\titem_id:token\ttimestamp:float")
    Path("job.py").write_text(JOB)
    shutil.copytree("dataset", "second/dataset")
    first, second = launch(Path("job.py").resolve())
    assert "SIGKILL" in second.stderr, second.stderr
    assert first.returncode

    training, _, test = loaders_for("GUESR", **SETTINGS)
    record = finished("whole")
    assert record["test_result"]["ndcg@10"] > 0.7
    alone, saved = GUESR(training.config, training.dataset), load_checkpoint(record["checkpoint"])
    alone.load_state_dict(saved["state_dict"])
    alone.load_other_parameter(saved["other_parameter"])
    assert alone.reranker is not None
    assert Trainer(training.config, alone).evaluate(test, load_best_model=False) == record["test_result"]
    # Every user's vector starts at zero, so the first worker has had the other's gradients.
    assert saved["state_dict"]["user_embedding.weight"][1:].any(dim=1).all()

    future = finished("future")
    assert future["refit"] == {"epochs": 1, "rows": len(visits)}
    assert result(finished("future-untested")) == result(finished("future-tested")) == result(future)

    assert not list(Path("broken").glob("*.json"))
    first, second = launch("-m", "recbole_guesr", "train", "--resume=broken")
    assert first.returncode == second.returncode == 0, first.stderr + second.stderr
    assert (first.stdout + second.stdout).count("GUESR on shop") == 1
    assert result(finished("broken")) == result(record)
    assert {path.suffix for path in Path("second").rglob("*") if path.is_file()} == {".inter"}


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_workers_that_exchange_rows_learn_what_whole_gradients_teach(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write_dataset(rows_of(walks()))
    Path("job.py").write_text(BOTH_WAYS)
    (job,) = launch("job.py", folders=["."])
    assert job.returncode == 0, job.stderr
    by_rows, whole = (
        load_checkpoint(finished(name)["checkpoint"])["state_dict"] for name in ("GUESR", "Plain")
    )
    for name in ("item_embedding.weight", "user_embedding.weight", "network.encoder.residual.weight"):
        assert (by_rows[name] - whole[name]).norm() < 0.01 * whole[name].norm()


@given(st.lists(st.integers(9, 20), min_size=4, max_size=30), st.integers(1, 8), st.integers(2, 4))
def test_workers_take_equally_many_steps_and_hold_every_target_once(lengths, width, count):
    offsets = np.cumsum([0, *lengths])
    items, found = np.arange(1, offsets[-1] + 1), []
    options = {"max_length": width, "batch_size": 20, "exclude_seen": False, "lookahead": 0}
    for rank in range(count):
        with mock.patch.multiple(workers, count=lambda: count, rank=lambda own=rank: own):
            batches = PackedBatches(items, offsets, pool=NegativePool(items, len(items) + 1, 3, 0), **options)
            steps = list(batches.epoch(np.random.default_rng(0)))
            assert len(steps) == len(batches)
        for (step,) in steps:
            found += step.split(step.touched, step.touched.dtype)[1].tolist()
    assert sorted(found) == sorted(set(items) - set(offsets + 1))
