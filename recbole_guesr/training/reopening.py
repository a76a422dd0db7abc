"""A checkpoint that holds no rows, opened with its data set once that is known to be the same."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import recbole
from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.evaluator import Collector, Evaluator
from recbole.trainer import Trainer
from recbole.utils import ModelType, WandbLogger, calculate_valid_score

from recbole_guesr.conversion.source import names_table
from recbole_guesr.data.interactions import Data, Interactions
from recbole_guesr.data.splits import TRAIN, UNUSED
from recbole_guesr.errors import UserError
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.host.config import DEFAULT_DATA_PATH
from recbole_guesr.host.download import find_unzipped
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.migration import state_of_run
from recbole_guesr.models.registry import standing_alone
from recbole_guesr.models.restored import Restored, WeightsDoNotFit, seeded
from recbole_guesr.models.standalone import rows_digest, stands_alone
from recbole_guesr.models.stored import stored_config
from recbole_guesr.serving.model_file import FORMAT_VERSION, data_entries, other_parameters
from recbole_guesr.training.journal import SUFFIX, Journal
from recbole_guesr.training.resume import check_data

_FLAGS = "Say where it is with --data_path=FOLDER, or --dataset=PATH for its own folder or its table."
_RECBOLES_DATA = Path(recbole.__file__).with_name("dataset_example")
# How far a score that chance or a GPU has a hand in may lie from the recorded one.
_NOISE = 0.1


def reopen(
    path: Path, checkpoint: dict[str, Any], model_class: type | None, dataset: Any, data_path: Any
) -> tuple[dict[str, Any], Restored]:
    """The entries of a model file's section that the data gives, and the model."""
    config = stored_config(checkpoint["config_state"], model_class)
    _point_at_data(path, config, dataset, data_path)
    recorded, journal = config.rows_digest, path.with_suffix(SUFFIX)
    changed = (
        f"{config['dataset']} is not the data that {path} was trained on, so the model's numbers would stand "
        "for other users and items: {}. Train again, or give the data as it was with --data_path."
    )
    with seeded(config["seed"] if config["split_seed"] is None else config["split_seed"]):
        whole = data_utils.create_dataset(config)
        _check_ranks(path, config, whole)
        if recorded and recorded != rows_digest(whole):
            raise UserError(changed.replace("{}", "its rows or ids differ"))
        if not recorded and journal.is_file():
            check_data(Journal(journal, {}, load_checkpoint(journal)["data"], False), config)
        loaders = data_utils.data_preparation(config, whole)
    train, last = loaders[0]._dataset, _last_trained_part(checkpoint, config)
    if last > TRAIN:
        train = loaders[2]._dataset.trained_on(loaders[2]._dataset.parts <= last)
    is_checked = recorded or journal.is_file()
    try:
        model = Restored(config, train, checkpoint["state_dict"], other_parameters(checkpoint))
    except WeightsDoNotFit as error:
        if is_checked or "size mismatch" not in str(error):
            raise
        raise UserError(changed.replace("{}", "it has other numbers of users, items or values")) from error
    if not is_checked and (fault := _fault_in_validation(path, checkpoint, model, loaders, last)):
        raise UserError(changed.replace("{}", fault))
    kind: dict[str, Any] = (
        {"family": "own", "class_name": model_class.__name__} if model_class else {"family": "recbole"}
    )
    kind |= {"needs_data": not stands_alone(standing_alone(config.model_class), train)}
    return _entries(train, loaders) | state_of_run(path) | {
        "format_version": FORMAT_VERSION,
        "exclude_seen": config["exclude_seen"] is not False,
        "model": kind | {"n_users": model.n_users, "n_items": model.n_items},
    }, model


def _point_at_data(path: Path, config: Config, dataset: Any, data_path: Any) -> None:
    """Look where the caller says, or else where the run did. Nothing is unpacked or downloaded."""
    needs, parent = f"{path} holds no ids or rows, so it needs its data set", data_path or DEFAULT_DATA_PATH
    if not isinstance(parent, str | Path):
        raise UserError(f"data_path should be a folder, not a {type(parent).__name__}.")
    if names_table(dataset, parent):
        config.table_settings = (config.table_settings or {}) | {"dataset": dataset}
        return
    if config.table_settings is not None and dataset is None:
        raise UserError(f"{needs}, the table {config['dataset']}. Name it with --dataset.")
    name, config.table_settings = config["dataset"], None
    folders = [Path(parent) / (dataset or name)]
    if data_path is None:
        folders = [Path(dataset), *folders] if dataset else [Path(config["data_path"]), *folders]
    if dataset in (None, "ml-100k"):
        folders += [_RECBOLES_DATA / name] * (name == "ml-100k")
    for folder in folders:
        for stem in (name, folder.name):
            parts = config["benchmark_filename"]
            if (folder / f"{stem}.{parts[0]}.inter").is_file() if parts else find_unzipped(folder, stem):
                config.final_config_dict.update(dataset=stem, data_path=str(folder))
                return
    raise UserError(f"{needs}, {name}, which is not in {folders[0]}. {_FLAGS}")


def _check_ranks(path: Path, config: Config, dataset: Any) -> None:
    if config["MODEL_TYPE"] == ModelType.SEQUENTIAL and not isinstance(dataset, RowDataset):
        raise UserError(
            f"{path} cannot recommend: {config['model']} was trained on ready-made sequences, and there is "
            "no history for each user. RecBole's load_data_and_model opens it."
        )


def _last_trained_part(checkpoint: dict[str, Any], config: Config) -> int:
    """The first release marked a refitted model only by saving it without a validation score."""
    is_first_release = config["protocol"] and "last_trained_part" not in checkpoint["config_state"]
    refitted = is_first_release and config["eval_step"] and math.isinf(checkpoint["best_valid_score"])
    return UNUSED if refitted else config.last_trained_part


def _fault_in_validation(
    path: Path, checkpoint: dict[str, Any], model: Restored, loaders: Any, last: int
) -> str | None:
    """With no hash to go by, the data is the same if the model gets its recorded validation score again."""
    recorded, config = checkpoint.get("best_valid_score", 0), model.config
    doubt = f"Nothing shows for certain that {path} was trained on this very {config['dataset']}: "
    if last > TRAIN or not (loaders[1] and recorded and math.isfinite(recorded)):
        warnings.warn(f"{doubt}it records neither a hash nor a validation score.", stacklevel=4)
        return None
    found = _validation_score(model, loaders, config["seed"])
    if abs(found - recorded) < 1.5 * 10 ** -config["metric_decimal_place"]:
        return None
    difference = f"its validation {config['valid_metric']} is {found:g}, and was {recorded:g}"
    chance = abs(found - _validation_score(model, loaders, config["seed"] + 1))
    is_inexact = chance or str(checkpoint["config"]["device"]) != "cpu"
    if not is_inexact or abs(found - recorded) > _NOISE * abs(recorded) + 3 * chance:
        return difference
    warnings.warn(f"{doubt}{difference}, which chance or a GPU may explain.", stacklevel=4)
    return None


def _validation_score(model: Restored, loaders: Any, seed: int) -> float:
    validator = _Validator(model.config, model.model)
    validator.eval_collector.data_collect(loaders[0])
    with seeded(seed):
        result = validator.evaluate(loaders[1], load_best_model=False)
    return calculate_valid_score(result, model.config["valid_metric"].lower())


class _Validator(Trainer):
    """RecBole's evaluation, without the folders and the optimiser that a trainer makes."""

    def __init__(self, config: Config, model: Any) -> None:
        self.config, self.model, self.device = config, model, config["device"]
        self.test_batch_size, self.gpu_available, self.item_tensor = config["eval_batch_size"], False, None
        self.eval_collector, self.evaluator = Collector(config), Evaluator(config)
        self.wandblogger = WandbLogger(config)


def _entries(train: Any, loaders: Any) -> dict[str, Any]:
    """RecBole's own dataset classes keep no rows but those of their three parts."""
    if isinstance(train, RowDataset):
        data, trained = Data(train.interactions, train.catalogue), train.parts == TRAIN
    else:
        parts = [loader._dataset.inter_feat for loader in loaders]
        users, items = (
            np.hstack([rows[name] for rows in parts]) for name in (train.uid_field, train.iid_field)
        )
        order, ids = users.argsort(kind="stable"), train.field2id_token[train.uid_field][1:].tolist()
        rows = Interactions(ids, users[order], items[order], np.arange(len(users)))
        data, trained = Data(rows, train.read_catalogue()), order < len(train)
    return data_entries(data, train.item_num - 1, trained, train.filtered_out)
