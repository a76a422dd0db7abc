"""The record of a run: what its .json holds, and the summary that is printed."""

import json
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader

from recbole_guesr import workers
from recbole_guesr.files import write_text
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
    return {
        "users": train.user_num - 1,
        "items": train.item_num - 1,
        "train_rows": len(train.inputs if isinstance(train, RowDataset) else train),
        "valid_rows": len(valid),
        "test_rows": len(test),
        "unevaluated_users": train.user_num - 1 - len(evaluated),
        "repeated_test_share": loaders[2].repeat_share if isinstance(loaders[2], RankingDataLoader) else None,
    }


def make_record(config: Config, loaders: Loaders, trainer: RecordingTrainer, test_result: Any) -> Record:
    """Plain JSON values only, so that the record equals what its file holds."""
    record = {
        **{key: config[key] for key in ("model", "variant", "dataset", "protocol", "seed")},
        "best_valid_result": trainer.best_valid_result,
        "test_result": test_result,
        "best_epoch": trainer.best_epoch,
        "train_targets": interaction_loader(loaders[0]).sample_size,
        "epoch_seconds": trainer.epoch_seconds,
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


def summarise(record: Record) -> str:
    """A few lines for a person: the run, its metrics and where it is saved."""
    name = ":".join(filter(None, (record["model"], record["variant"])))
    seconds = record["epoch_seconds"]
    lines = [
        f"{name} on {record['dataset']}, protocol {record['protocol']}",
        summarise_split(record["split"]),
    ]
    if len(seconds) > 1:
        rate = record["train_targets"] * len(seconds) / sum(seconds)
        lines.append(
            f"Best epoch {record['best_epoch']} of {len(seconds)}; "
            f"{sum(seconds):.1f} s of training at {rate:,.0f} targets a second"
        )
    lines += [f"{key.replace('_', ' ').capitalize()}: {value}" for key, value in record["details"].items()]
    lines += ["", *_metric_table(record), "", f"Saved {record['checkpoint']} and its .json"]
    if "refit" in record:
        rows = record["refit"]["rows"]
        lines.append(f"The .pth was then trained again on all {rows:,} rows; the metrics are from before.")
    return "\n".join(lines)


def summarise_split(split: dict[str, Any]) -> str:
    text = "{users:,} users, {items:,} items; {train_rows:,} / {valid_rows:,} / {test_rows:,} rows".format(
        **split
    )
    text += " to train / validate / test"
    if split["unevaluated_users"]:
        text += f"\n{split['unevaluated_users']:,} users have too few rows to be evaluated"
    if split["repeated_test_share"]:
        text += f"\n{split['repeated_test_share']:.1%} of test targets repeat an item of the user's input"
    return text


def _metric_table(record: Record) -> list[str]:
    results = {"valid": record["best_valid_result"], "test": record["test_result"]}
    columns = {phase: result for phase, result in results.items() if result}
    metrics = list(next(iter(columns.values()), ()))
    width = max(map(len, metrics), default=0)
    header = " " * width + "".join(f"{phase:>9}" for phase in columns)
    rows = (
        name.ljust(width) + "".join(f"{result[name]:9.4f}" for result in columns.values()) for name in metrics
    )
    return [header, *rows]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
