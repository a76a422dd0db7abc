"""Two workers on loopback."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.trainer import Trainer

from recbole_guesr import workers
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.loaders.packed import PackedBatches
from recbole_guesr.models.guesr.model import GUESR
from recbole_guesr.sequence.negatives import NegativePool
from tests.support import loaders_for, rows_of, walks, write_dataset

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
RENDEZVOUS = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"]
TRAIN = ["-m", "recbole_guesr", "train", "--dataset=shop", "--epochs=10", "--stopping_step=10"]
SETTINGS = ["--train_batch_size=128", "--MAX_ITEM_LIST_LENGTH=8", "--use_gpu=false"]


def launch(folder):
    command = [*TORCHRUN, *RENDEZVOUS, *TRAIN, *SETTINGS, f"--resume={folder}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(folder):
    with launch(folder) as job:
        output, log = job.communicate(timeout=240)
    assert job.returncode == 0, log
    assert output.count("GUESR on shop") == 1
    assert sorted(path.suffix for path in Path(folder).iterdir()) == [".json", ".pth", ".resume"]
    record = json.loads(next(Path(folder).glob("*.json")).read_text())
    return record, load_checkpoint(record["checkpoint"])["state_dict"]


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_workers_learn_report_exact_metrics_and_survive_a_kill(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    write_dataset(rows_of(walks(users=121)))
    training, _, test = loaders_for("GUESR", train_batch_size=128, MAX_ITEM_LIST_LENGTH=8, use_gpu=False)
    record, weights = finish("whole")
    assert record["test_result"]["ndcg@10"] > 0.7

    alone = GUESR(training.config, training.dataset)
    alone.load_state_dict(weights)
    assert Trainer(training.config, alone).evaluate(test, load_best_model=False) == record["test_result"]
    # Every user's vector starts at zero, so the first worker has had the other's gradients.
    assert weights["user_embedding.weight"][1:].any(dim=1).all()

    with launch("broken") as job:
        next(line for line in job.stderr if line.startswith("Epoch 3"))
        psutil.Process(job.pid).children()[-1].kill()
        job.communicate(timeout=120)
    assert job.returncode != 0
    resumed, resumed_weights = finish("broken")
    assert resumed["valid_curve"] == record["valid_curve"]
    assert all(torch.equal(weights[name], resumed_weights[name]) for name in weights)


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
        for step in steps:
            found += step.split(step.touched[step.slots])[1].tolist()
    assert sorted(found) == sorted(set(items) - set(offsets + 1))
