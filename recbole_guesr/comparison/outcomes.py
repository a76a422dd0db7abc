"""All that a comparison or a search keeps of one run, in one file."""

import json
from logging import getLogger
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from recbole_guesr.files import atomic_writer
from recbole_guesr.training.record import Record

# A run is still improving if it first reached its best score in this last share of its epochs.
_LATE_SHARE = 0.2


class Finished(NamedTuple):
    """A run's record, and the tables of `breakdown.by_user` and `breakdown.by_target`, if wanted."""

    record: Record
    users: pd.DataFrame = pd.DataFrame()
    targets: pd.DataFrame = pd.DataFrame({"popularity": [], "outcome": []})

    @property
    def setup_seconds(self) -> float:
        """The work before the first epoch: data, graphs, similarities, clusters and pre-training."""
        return self.record["setup_seconds"] + self.record["details"].get("pretrain_seconds", 0)

    @property
    def train_seconds(self) -> float:
        return self.setup_seconds + sum(self.record["epoch_seconds"])

    @property
    def learns_by_epochs(self) -> bool:
        return not self.record["settings"]["MODEL_TYPE"].endswith("TRADITIONAL")

    @property
    def cut_short(self) -> bool:
        """Whether the epoch limit ended the run while its validation score was still improving."""
        curve, settings = self.record["valid_curve"], self.record["settings"]
        if not (curve and self.learns_by_epochs) or len(self.record["epoch_seconds"]) < settings["epochs"]:
            return False
        best = (max if settings["valid_metric_bigger"] else min)(curve, key=lambda point: point["score"])
        return best["epoch"] > (1 - _LATE_SHARE) * curve[-1]["epoch"]


class Outcome(NamedTuple):
    """One model with one seed: its finished run, or else the reason why there is none."""

    label: str
    seed: int
    run: Finished | None
    error: str = ""


def save(run: Finished, path: Path) -> None:
    """Write plain arrays, so that loading needs no pickle."""
    with atomic_writer(path) as file:
        np.savez_compressed(
            file,
            record=np.frombuffer(json.dumps(run.record).encode(), np.uint8),
            users=np.array(run.users.index, dtype=str),
            metrics=np.array(run.users.columns, dtype=str),
            by_user=run.users.to_numpy(float),
            popularity=run.targets["popularity"].to_numpy(),
            outcome=run.targets["outcome"].to_numpy(),
        )


def load(path: Path) -> Finished | None:
    """The run saved there; None if there is none, or it is damaged."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return Finished(
                json.loads(arrays["record"].tobytes()),
                pd.DataFrame(arrays["by_user"], index=arrays["users"], columns=arrays["metrics"]),
                pd.DataFrame({name: arrays[name] for name in ("popularity", "outcome")}),
            )
    except (ValueError, KeyError, EOFError, BadZipFile):
        getLogger().warning("%s is damaged, so that run is trained again.", path)
        return None
