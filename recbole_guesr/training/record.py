"""The record of a run: what its .json holds."""

import json
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader

from recbole_guesr import workers
from recbole_guesr.data.future import describe_period
from recbole_guesr.data.splits import PHASES, TEST, UNUSED, VALID
from recbole_guesr.files import write_text
from recbole_guesr.host.contract import is_stock
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.training.state import interaction_loader
from recbole_guesr.training.trainer import RecordingTrainer

Record = dict[str, Any]
Loaders = tuple[AbstractDataLoader, AbstractDataLoader, AbstractDataLoader]
_LIBRARIES = ("recbole-guesr", "recbole", "torch", "numpy", "scipy", "pandas", "numba", "scikit-learn")


def describe_split(loaders: Loaders) -> dict[str, Any]:
    """The sizes of the data and its parts. Users and items leave out RecBole's padding id."""
    train, valid, test = (loader._dataset for loader in loaders)
    evaluated = np.union1d(valid.inter_feat[valid.uid_field], test.inter_feat[test.uid_field])
    split = {
        "users": train.user_num - 1,
        "items": train.item_num - 1,
        "train_rows": len(train.inputs if isinstance(train, RowDataset) else train),
        "valid_rows": len(valid),
        "test_rows": len(test),
        "unevaluated_users": train.user_num - 1 - len(evaluated),
        "unscored_rows": {},
        "exclude_seen": train.config["exclude_seen"],
        "repeated_test_share": loaders[2].repeat_share if isinstance(loaders[2], RankingDataLoader) else None,
    }
    return split | _unscored(train) if isinstance(train, RowDataset) and not is_stock(train.config) else split


def _unscored(train: RowDataset) -> dict[str, Any]:
    """The rows that are neither trained on nor scored, by the reason; and the periods, if there are any."""
    unused = int(np.count_nonzero(train.parts == UNUSED))
    if train.config["protocol"] != "future":
        return {"unscored_rows": {"their users have no training row": unused} if unused else {}}
    seed = train.config["split_seed"]
    periods = {PHASES[part]: describe_period(train.split_rows, part, seed) for part in (VALID, TEST)}
    reasons = {
        "they come after this fold's test period": unused,
        "their live visits were not sampled": sum(
            period.pop("unsampled_rows") for period in periods.values()
        ),
    }
    return {
        "periods": periods,
        "unscored_rows": {reason: count for reason, count in reasons.items() if count},
    }


def make_record(
    config: Config, loaders: Loaders, trainer: RecordingTrainer, test_result: Any, beside: Record
) -> Record:
    """Plain JSON values only, so that the record equals what its file holds."""
    record = {
        **{key: config[key] for key in ("model", "variant", "dataset", "protocol", "seed")},
        "best_valid_result": trainer.best_valid_result,
        "test_result": test_result,
        **beside,
        "best_epoch": trainer.best_epoch,
        "train_targets": interaction_loader(loaders[0]).sample_size,
        "epoch_seconds": trainer.epoch_seconds,
        "finishing_seconds": trainer.finishing_seconds,
        "valid_curve": trainer.valid_curve,
        "split": describe_split(loaders),
        "details": trainer.summary(),
        "checkpoint": trainer.saved_model_file,
        "settings": config.final_config_dict,
        "versions": versions(),
    }
    return json.loads(json.dumps(record, default=_plain))


def write_record(record: Record) -> None:
    """The .json beside the checkpoint, which also marks the run as finished."""
    if workers.rank() == 0:
        write_text(Path(record["checkpoint"]).with_suffix(".json"), json.dumps(record, indent=2) + "\n")


def versions() -> dict[str, str | None]:
    """Of Python, and of the libraries that a result depends on."""
    return {"python": python_version()} | {name: _version(name) for name in _LIBRARIES}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
