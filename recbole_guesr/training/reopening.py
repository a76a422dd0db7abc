"""A checkpoint that holds no rows, opened with its data set."""

import glob
import math
from pathlib import Path
from typing import Any

import numpy as np
import recbole
from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.utils import ModelType

from recbole_guesr.conversion.source import names_table
from recbole_guesr.data.interactions import Data, Interactions
from recbole_guesr.data.splits import TRAIN, UNUSED
from recbole_guesr.errors import UserError
from recbole_guesr.host.config import DEFAULT_DATA_PATH
from recbole_guesr.host.download import find_unzipped
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.migration import state_of_run
from recbole_guesr.models.registry import standing_alone
from recbole_guesr.models.restored import Restored, WeightsDoNotFit, seeded
from recbole_guesr.models.standalone import stands_alone
from recbole_guesr.models.stored import stored_config
from recbole_guesr.serving.model_file import FORMAT_VERSION, Checkpoint, data_entries, other_parameters
from recbole_guesr.training.same_data import OtherData, check_by_hash, check_by_score

_RECBOLES_DATA = Path(recbole.__file__).with_name("dataset_example")


def reopen(
    path: Path, checkpoint: Checkpoint, model_class: type | None, dataset: Any, data_path: Any
) -> tuple[dict[str, Any], Restored]:
    """The section that the file lacks, and its model. The other arguments are those of `load`."""
    if not isinstance(checkpoint["config"].get("eval_args", {}).get("mode"), dict):
        raise UserError(f"{path} was saved by a RecBole before 1.2, whose settings differ. Train it again.")
    config = stored_config(checkpoint["config_state"], model_class)
    _point_at_data(path, config, dataset, data_path)
    with seeded(config["seed"] if config["split_seed"] is None else config["split_seed"]):
        recorded = config.rows_digest  # reading the data replaces it
        whole = data_utils.create_dataset(config)
        if config["MODEL_TYPE"] == ModelType.SEQUENTIAL and not isinstance(whole, RowDataset):
            raise UserError(
                f"{path} cannot recommend: {config['model']} was trained on ready-made sequences, and there "
                "is no history for each user. RecBole's load_data_and_model opens it."
            )
        is_same = check_by_hash(path, config, whole, recorded)
        loaders = data_utils.data_preparation(config, whole)
    train, last = loaders[0]._dataset, _last_trained_part(checkpoint, config)
    if last > TRAIN:
        train = loaders[2]._dataset.trained_on(loaders[2]._dataset.parts <= last)
    try:
        model = Restored(config, train, checkpoint["state_dict"], other_parameters(checkpoint))
    except WeightsDoNotFit as error:
        if is_same or "size mismatch" not in str(error):
            raise
        raise OtherData(path, config, "it has other numbers of users, items or values") from error
    if not is_same:
        check_by_score(path, checkpoint, model, loaders)
    kind = {"family": "counting" if getattr(model.model, "only_counts", False) else "recbole"}
    if model_class:
        kind = {"family": "own", "class_name": model_class.__name__}
    needs_data = not stands_alone(standing_alone(config.model_class), train)
    section = {
        "format_version": FORMAT_VERSION,
        "exclude_seen": config["exclude_seen"] is not False,
        "model": {**kind, "needs_data": needs_data, "n_users": model.n_users, "n_items": model.n_items},
    }
    return section | state_of_run(path) | _entries(train, loaders), model


def _point_at_data(path: Path, config: Config, dataset: Any, data_path: Any) -> None:
    """Look where the caller says, or else where the run did. Nothing is unpacked or downloaded."""
    name, parent = config["dataset"], data_path or DEFAULT_DATA_PATH
    needs = f"{path} holds no ids or rows, so it needs its data set, {name}"
    if not isinstance(parent, str | Path):
        raise UserError(f"data_path should be a folder, not a {type(parent).__name__}.")
    if names_table(dataset, parent):
        config.table_settings = (config.table_settings or {}) | {"dataset": dataset}
        return
    if config.table_settings is not None and dataset is None:
        raise UserError(f"{needs}. Name that table with --dataset.")
    folders = [Path(parent) / (dataset or name)]
    if data_path is None:
        folders.insert(0, Path(dataset or config["data_path"]))
    if (dataset or name) == "ml-100k":
        folders.append(_RECBOLES_DATA / "ml-100k")
    parts = config["benchmark_filename"]
    for folder in folders:
        stem = name if any(folder.glob(f"{glob.escape(name)}.*inter")) else folder.name  # it may be renamed
        if find_unzipped(folder, stem, parts):
            config.final_config_dict.update(dataset=stem, data_path=str(folder))
            config.table_settings = None
            return
    tried = " or ".join(dict.fromkeys(map(str, folders)))
    raise UserError(
        f"{needs}, which is not in {tried}. Say where it is with --data_path=FOLDER, or with "
        "--dataset=PATH for its own folder or its table."
    )


def _last_trained_part(checkpoint: Checkpoint, config: Config) -> int:
    """The first release marked a refitted model only by saving it without a validation score."""
    is_first_release = config["protocol"] and "last_trained_part" not in checkpoint["config_state"]
    refitted = is_first_release and config["eval_step"] and math.isinf(checkpoint["best_valid_score"])
    return UNUSED if refitted else config.last_trained_part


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
