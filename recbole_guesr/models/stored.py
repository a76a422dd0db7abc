"""RecBole's Config and dataset, made again from what a model file holds."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset
from recbole.utils import EvaluatorType, FeatureType, InputType, ModelType

from recbole_guesr.data.interactions import Catalogue, Data
from recbole_guesr.data.splits import TRAIN, UNUSED
from recbole_guesr.errors import UserError
from recbole_guesr.host import lookup
from recbole_guesr.host.config import Config
from recbole_guesr.host.contract import model_defaults, stock_name
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.sequential import PrefixDataset
from recbole_guesr.models.registry import register
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.settings.layers import variant_names

_ENUMS = {"MODEL_TYPE": ModelType, "MODEL_INPUT_TYPE": InputType, "eval_type": EvaluatorType}
_HERE = {"use_gpu": False, "single_spec": True, "local_rank": 0, "worker": 0, "log_wandb": False}
# These would load an earlier run's weights, which the file's own replace.
_NO_PRETRAINED: dict[str, dict[str, Any]] = {
    "S3Rec": {"train_stage": "pretrain", "pre_model_path": ""},
    "RaCT": {"train_stage": "actor_pretrain"},
    "NeuMF": {"use_pretrain": False},
    "NAIS": {"pretrain_path": None},
    "ConvNCF": {"train_method": "no_pretrain"},
}
# A file's rows have been read, filtered and scaled already.
_AS_THEY_ARE = dict.fromkeys(
    (
        *("val_interval", "user_inter_num_interval", "item_inter_num_interval", "rm_dup_inter", "threshold"),
        *("benchmark_filename", "additional_feat_suffix", "unload_col", "unused_col", "discretization"),
        *("normalize_all", "normalize_field", "alias_of_user_id", "alias_of_item_id", "attribute_separator"),
    )
)


def stored_config(state: dict[str, Any], model_class: type | None = None) -> Config:
    """The Config whose attributes were saved as `state`, on the CPU. A user's own class must be given."""
    register()
    config = Config.__new__(Config)
    config.__setstate__(
        {key: each for key, each in state.items() if key not in ("yaml_loader", "model_class")}
    )
    name, variants = str(config["model"]), variant_names(config.final_config_dict)
    if model_class is None and name not in lookup.model_names():
        raise UserError(
            f"There is no model {name!r:.80}. Name your own class, as in --model=mymodel.MyModel."
        )
    # Two of our models have the names of RecBole's. Only RecBole itself saves the class.
    find = lookup.stock_model if "model_class" in state else lookup.find_model
    chosen: Any = lookup.find_model(model_class) if model_class else find(name)
    if chosen.type in (ModelType.CONTEXT, ModelType.DECISIONTREE):  # KD_DAGFM runs a setting as code
        raise UserError(f"{name} predicts a given row's label, and does not rank items.")
    named = lookup.name_for(chosen, variants)
    settings = {"attribute_field": "auto"} | model_defaults(named.model_class) | config.final_config_dict
    settings |= {key: kind(settings[key]) for key, kind in _ENUMS.items()}
    settings |= _HERE | _NO_PRETRAINED.get(stock_name(chosen), {})
    config.final_config_dict = settings | {"model": named, "device": torch.device("cpu")}
    if stock_name(chosen) == "LDiffRec" and config["n_cate"] != 1:
        raise UserError("With n_cate above 1, LDiffRec unpickles item_emb.npy, so such files are not opened.")
    return config


def stored_dataset(
    config: Config, file: ModelFile, n_users: int | None = None, n_items: int | None = None
) -> RowDataset:
    """The training data set of a file's rows, numbered as in the file.

    `n_users` and `n_items` count the padding, and leave out the rows of any later user or item.
    """
    data = file.data()
    user_ids, item_ids = file.user_ids[: n_users and n_users - 1], file.item_ids[: file.n_with_rows]
    item_ids = item_ids[: n_items and n_items - 1]
    kept = (data.interactions.users <= len(user_ids)) & (data.interactions.items <= len(item_ids))
    roles = [config[f"{role}_FIELD"] for role in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    # Only the protocols that split by user leave the rows in their order.
    changes = _AS_THEY_ARE | {"load_col": {"inter": roles}, "protocol": "loo"}
    reading: Any = Config.__new__(Config)
    reading.__dict__.update(vars(config), final_config_dict=config.final_config_dict | changes)
    reading.table, reading.last_trained_part = Data(data.interactions[kept], data.catalogue), TRAIN

    class Stored(PrefixDataset if config["MODEL_TYPE"] == ModelType.SEQUENTIAL else RowDataset):  # type: ignore[misc]
        def read_catalogue(self) -> Catalogue:
            return data.catalogue

        def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
            for field, ids in ((self.uid_field, user_ids), (self.iid_field, item_ids)):
                if remap_list and remap_list[0][1] == field:
                    first = pd.DataFrame({field: ids}, dtype=object), field, FeatureType.TOKEN
                    Dataset._remap(self, [first, *remap_list])

    dataset = Stored(reading)
    dataset.raw_parts = np.where(file.trained[kept], TRAIN, UNUSED)
    return dataset.build()[0]
