"""RecBole's S3Rec, pre-trained and then fine-tuned in one run, with or without item attributes."""

from collections import ChainMap
from collections.abc import Mapping
from logging import getLogger
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from recbole import trainer
from recbole.config import Config
from recbole.model.loss import BPRLoss
from recbole.model.sequential_recommender import s3rec
from scipy.sparse import csr_matrix
from torch import Tensor, nn

from recbole_guesr.errors import UserError
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.settings.base import Auto, Settings, Size, Statistics, read_settings

# Pre-training holds several [batch, length, values] tensors, so only the commonest values are kept.
MAX_ATTRIBUTE_VALUES = 4096
_FIELD = "attribute values"


class S3RecSettings(Settings):
    """These settings join those of RecBole's S3Rec."""

    train_stage: Literal["both", "pretrain", "finetune"] = "both"
    """`both` pre-trains and then fine-tunes. `pretrain` and `finetune` are RecBole's two separate runs."""
    pretrain_epochs: Size | Auto = "auto"
    """The number of pre-training epochs. `auto` is a tenth of `epochs`, and at least one."""
    pre_model_path: str | None = ""
    """The file of a pre-training run, which `train_stage=finetune` starts from."""
    loss_type: Literal["CE", "BPR"] = "CE"
    """The loss of fine-tuning."""
    train_batch_size: Size = 256
    """The number of sequences in a step. Pre-training scores every category at every place of them."""
    load_col: Any = Field(default_factory=lambda: {"inter": ["user_id", "item_id", "rating", "timestamp"]})
    """The columns to read. Reading the .item file here would add its items to the catalogue."""
    item_attribute: str | None = None
    """This is RecBole's name for `attribute_field`."""

    @classmethod
    def derived(cls, statistics: Statistics, given: Mapping[str, Any]) -> dict[str, Any]:
        epochs = max(1, given["epochs"] // 10)
        return {"pretrain_epochs": epochs, "attribute_field": given["item_attribute"] or "auto"}

    @model_validator(mode="after")
    def _path_goes_with_finetuning(self) -> "S3RecSettings":
        if self.train_stage == "finetune" and not Path(self.pre_model_path or "").is_file():
            raise ValueError("train_stage=finetune needs pre_model_path, the file of a pre-training run.")
        if self.train_stage != "finetune" and self.pre_model_path:
            raise ValueError("pre_model_path is read only with train_stage=finetune.")
        return self


class S3RecTrainer(trainer.S3RecTrainer):
    """Pre-trains before the first epoch of fine-tuning, which then has an optimiser of its own."""

    def __init__(self, config: Config, model: "S3Rec") -> None:
        super().__init__(config, model)
        self.save_step = min(config["save_step"], self.pretrain_epochs)
        self.pretrain_seconds: float | None = None

    def fit(self, train_data: Any, *args: Any, **kwargs: Any) -> Any:
        if self.config["train_stage"] == "pretrain":
            getLogger().warning("train_stage=pretrain: this model will not be fine-tuned.")
        elif self.config["train_stage"] == "both" and self.start_epoch == 0:
            self._pretrain(train_data, kwargs.get("show_progress", False))
        return super().fit(train_data, *args, **kwargs)

    def summary(self) -> dict[str, object]:
        if self.pretrain_seconds is None:
            return {}
        return {"pretrain_epochs": self.pretrain_epochs, "pretrain_seconds": round(self.pretrain_seconds, 1)}

    def _pretrain(self, train_data: Any, show_progress: bool) -> None:
        start = perf_counter()
        self.model.enter_stage("pretrain")
        for epoch in range(self.pretrain_epochs):
            # Called on the base class, so that these do not count among the run's epochs.
            loss = super()._train_epoch(train_data, epoch, show_progress=show_progress)
            getLogger().info("Pre-training epoch %d of %d: loss %.1f", epoch + 1, self.pretrain_epochs, loss)
        self.model.enter_stage("finetune")
        self.optimizer = self._build_optimizer()
        self.pretrain_seconds = perf_counter() - start


class S3Rec(s3rec.S3Rec):
    """Without attributes, two of the four pre-training tasks remain: masked items and segments."""

    settings_class = S3RecSettings
    trainer_class = S3RecTrainer

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        settings = read_settings(S3RecSettings, config)
        one_run = settings.train_stage == "both"
        stock = {"item_attribute": _FIELD, "train_stage": "pretrain" if one_run else settings.train_stage}
        values = value_lists(_attributes(config, dataset))
        super().__init__(ChainMap(stock, config), _described(dataset, values))
        if not values.any():
            getLogger().info("No item attribute, so S3Rec pre-trains on masked items and segments only.")
            self.aap_weight = self.map_weight = 0
        if one_run:
            self.enter_stage("finetune")

    def enter_stage(self, stage: str) -> None:
        """Make `calculate_loss` that of pre-training or of fine-tuning."""
        next_item = nn.CrossEntropyLoss() if self.loss_type == "CE" else BPRLoss()
        self.train_stage = stage
        self.loss_fct = nn.BCEWithLogitsLoss(reduction="none") if stage == "pretrain" else next_item


def value_lists(attributes: csr_matrix) -> Tensor:
    """Each item's values, counted from 1 and padded with 0. [items, values] -> [items, most per item]."""
    commonest = np.argsort(-attributes.getnnz(axis=0), kind="stable")[:MAX_ATTRIBUTE_VALUES]
    kept = attributes[:, commonest]
    counts = kept.getnnz(axis=1)
    lists = np.zeros((len(counts), max(1, counts.max())), np.int64)
    lists[np.arange(lists.shape[1]) < counts[:, None]] = kept.indices + 1
    return torch.from_numpy(lists)


def _attributes(config: Config, dataset: RowDataset) -> csr_matrix:
    if not isinstance(dataset, RowDataset):
        raise UserError("S3Rec needs one row per interaction, and these files hold ready-made prefixes.")
    attributes = dataset.item_attributes()
    if config["item_attribute"] and (
        attributes is None or config["item_attribute"] != config["attribute_field"]
    ):
        raise UserError(
            f"item_attribute={config['item_attribute']} needs a .item file, and no other attribute_field."
        )
    return csr_matrix((dataset.item_num, 1)) if attributes is None else attributes


def _described(dataset: RowDataset, values: Tensor) -> SimpleNamespace:
    """What RecBole's S3Rec asks of a dataset, with `values` as its attribute column."""
    sizes = {dataset.iid_field: dataset.item_num, _FIELD: max(1, int(values.max())) + 1}
    return SimpleNamespace(
        item_num=dataset.item_num, num=sizes.get, get_item_feature=lambda: {_FIELD: values}
    )
