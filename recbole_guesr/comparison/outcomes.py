"""All that a comparison or a search keeps of one run, in one file."""

import json
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from recbole_guesr.files import atomic_writer
from recbole_guesr.training.record import Record

# A run is still improving if it first reached its best score in this last share of its epochs.
_LATE_SHARE = 0.2
# Rare targets are this share of the test targets: those whose items have the fewest training rows.
RARE_SHARE = 0.4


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
        """All the work for the tested model, with its ranker and any training on the validation rows."""
        return self.setup_seconds + sum(self.record["epoch_seconds"]) + self.record["finishing_seconds"]

    @property
    def has_ranker(self) -> bool:
        """Whether an evidence ranker was fitted on the validation rows."""
        return self.record["settings"].get("evidence") is True

    @property
    def took_in_validation(self) -> bool:
        return self.record["settings"].get("take_in_validation") is True

    @property
    def rare_result(self) -> dict[str, float]:
        """The share of the rare targets that are in the shortest list. Nothing for a test of ratings."""
        settings, popularity = self.record["settings"], self.targets["popularity"]
        if settings["eval_type"].endswith("VALUE"):
            return {}
        share = self.targets["outcome"][popularity <= popularity.quantile(RARE_SHARE)].mean()
        return {f"rare_recall@{min(settings['topk'])}": round(share, settings["metric_decimal_place"])}

    @property
    def conditions(self) -> dict[str, Any]:
        """What a reader of the run's figures must know, as columns of a table."""
        split = self.record["split"]
        columns = {"protocol": self.record["protocol"], "exclude_seen": split["exclude_seen"]}
        for phase, period in split.get("periods", {}).items():
            facts = {key: period[key] for key in ("from", "to", "new_user_share", "new_item_share")}
            facts |= {f"{kind}_queries": count for kind, count in period["queries"].items()}
            columns |= {f"{phase}_{key}": value for key, value in facts.items()}
        unscored = split["unscored_rows"]
        return columns | {
            "unscored_rows": sum(unscored.values()),
            "unscored_because": "; ".join(f"{why} ({count})" for why, count in unscored.items()),
            "ranker_fitted_on_validation": self.has_ranker,
        }

    @property
    def learns_by_epochs(self) -> bool:
        return not self.record["settings"]["MODEL_TYPE"].endswith("TRADITIONAL")

    @property
    def cut_short(self) -> bool:
        """Whether the epoch limit ended the run while its validation score was still improving.

        With a ranker, `epochs=auto` is the length that the model was designed for, and no limit: its curve is
        the network's alone, whose later gains are small or made up for by the ranker.
        """
        if self.has_ranker and self.record.get("auto_epochs"):
            return False
        curve, settings = self.record["valid_curve"], self.record["settings"]
        if not (curve and self.learns_by_epochs) or len(self.record["epoch_seconds"]) < settings["epochs"]:
            return False
        best = (max if settings["valid_metric_bigger"] else min)(curve, key=lambda point: point["score"])
        return best["epoch"] > (1 - _LATE_SHARE) * curve[-1]["epoch"]


class Outcome(NamedTuple):
    """One model on one fold with one seed: its finished run, or else the reason why there is none."""

    label: str
    fold: int
    seed: int
    run: Finished | None
    error: str = ""
    is_repeat: bool = False
    """Whether it only repeats the first seed's outcome, for a model that no seed changes."""


def with_whole_counts(table: pd.DataFrame) -> pd.DataFrame:
    """A table of runs, in which a failed run's gaps turn no count into a float."""
    counts = table.filter(regex=r"^(best_epoch|unscored_rows|(valid|test)_\w+_queries)$")
    return table.astype(dict.fromkeys(counts, "Int64"))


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
