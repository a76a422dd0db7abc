"""Everything that training carries from one epoch to the next, as data that loads weights-only."""

import random
from typing import Any

import numpy as np
import torch

from recbole_guesr.training.trainer import RecordingTrainer

Snapshot = dict[str, Any]
_PROGRESS = ("cur_step", "best_valid_score", "best_valid_result", "epoch_seconds", "valid_curve")


def take_snapshot(trainer: RecordingTrainer, train_data: Any, next_epoch: int) -> Snapshot:
    average, buckets = getattr(trainer, "average", None), getattr(train_data, "buckets", None)
    return {
        "next_epoch": next_epoch,
        "progress": {name: getattr(trainer, name) for name in _PROGRESS},
        "weights": trainer.model.state_dict(),
        "optimizer": trainer.optimizer.state_dict(),
        "average": average and (average.steps, average.stored),
        "buckets": buckets and buckets.current,
        "random": {
            "python": random.getstate(),
            "numpy": np.random.get_state(),  # noqa: NPY002 (RecBole's samplers draw from it)
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state() if trainer.device.type == "cuda" else None,
            "loader": _shuffler(train_data).get_state(),
        },
    }


def restore_snapshot(trainer: RecordingTrainer, train_data: Any, snapshot: Snapshot) -> None:
    trainer.start_epoch = snapshot["next_epoch"]
    for name, value in snapshot["progress"].items():
        setattr(trainer, name, value)
    trainer.model.load_state_dict(snapshot["weights"])
    trainer.optimizer.load_state_dict(snapshot["optimizer"])
    if snapshot["average"]:
        trainer.average.steps, stored = snapshot["average"]
        trainer.average.stored = [weights.to(trainer.device) for weights in stored]
    if snapshot["buckets"] is not None:
        train_data.buckets.current = snapshot["buckets"]
    states = snapshot["random"]
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and trainer.device.type == "cuda":
        torch.cuda.set_rng_state(states["cuda"])
    _shuffler(train_data).set_state(states["loader"])


def _shuffler(train_data: Any) -> torch.Generator:
    """A knowledge-based model's loader wraps the ordinary one."""
    return getattr(train_data, "general_dataloader", train_data).generator
