"""GUESR's settings, and the rules that derive the `auto` ones from the training rows."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from recbole.config import Config

from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.settings.validation import read_settings

Auto = Literal["auto"]
Rate = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]

SPARSE_HISTORY, DENSE_HISTORY = 8, 128
MIN_STEPS = 60
SMALLEST_BATCH, USUAL_BATCH, LARGEST_BATCH = 8, 3_072, 32_768
# The optimiser visits every embedding in each step. For this many, that costs less than one target does.
EMBEDDINGS_PER_TARGET = 20


class GUESRSettings(ContrastSettings):
    """Defaults, with a note on each key, are in properties/model/GUESR.yaml."""

    hidden_size: Annotated[int, Field(ge=1, le=2_048)]
    inner_size: Annotated[int, Field(ge=1, le=8_192)]
    n_layers: Annotated[int, Field(ge=1, le=24)] | Auto
    n_heads: Annotated[int, Field(ge=1, le=32)]
    hidden_dropout_prob: Rate | Auto
    attn_dropout_prob: Rate
    initializer_range: Annotated[float, Field(gt=0)]
    recency_weight: Weight | Auto
    graph_neighbours: Annotated[int, Field(ge=0, le=256)]
    attribute_weight: Weight
    n_interests: Annotated[int, Field(ge=1, le=16)]
    routing_rounds: Annotated[int, Field(ge=1, le=10)]
    interest_residual: bool
    user_weight: Weight
    loss_type: Literal["CE", "BCE"]
    n_negatives: Annotated[int, Field(ge=1, le=16_384)] | Auto
    negative_power: Annotated[float, Field(ge=0, le=1)]
    bucket_negatives: Rate
    mask_seen_negatives: bool | Auto
    lookahead_weight: Weight | Auto
    earliness_weight: Weight | Auto
    prediction_weight: Annotated[float, Field(gt=0)]
    train_batch_size: Annotated[int, Field(ge=1, le=65_536)] | Auto
    learner: Annotated[str, Field(pattern=r"(?i)^(adam|adamw|sgd|adagrad|rmsprop)$")]
    weight_decay: Weight | Auto
    average_share: Annotated[float, Field(ge=0, le=1)]
    precision: Literal["auto", "bfloat16", "float32"]

    @property
    def bucket_share(self) -> float:
        """`bucket_negatives`, where the loss corrects for how negatives are drawn."""
        return self.bucket_negatives if self.loss_type == "CE" else 0


def batch_size(n_targets: int, n_embeddings: int) -> int:
    """Large enough that the embedding tables never dominate a step, if an epoch then has enough steps."""
    wanted = np.clip(n_embeddings // EMBEDDINGS_PER_TARGET, USUAL_BATCH, LARGEST_BATCH)
    return int(np.clip(n_targets // MIN_STEPS, SMALLEST_BATCH, wanted))


def derived_settings(dataset: RowDataset, config: Config) -> dict[str, Any]:
    lengths = np.diff(dataset.histories().offsets)
    n_targets = int((lengths - 1).clip(min=0).sum())
    mean_length = lengths.sum() / max(1, np.count_nonzero(lengths))
    density = np.interp(np.log(mean_length), np.log([SPARSE_HISTORY, DENSE_HISTORY]), [0, 1])

    def between(sparse: float, dense: float) -> float:
        return round(float(sparse + density * (dense - sparse)), 3)

    return {
        "n_layers": round(between(1, 2)),
        "hidden_dropout_prob": between(0.5, 0.1),
        "recency_weight": between(2, 0),
        "lookahead_weight": between(0.5, 0),
        "earliness_weight": 2.0 if config["eval_args"]["order"] == "TO" else 0.0,
        "n_negatives": 64 * round(between(4, 8)),
        "mask_seen_negatives": bool(config["exclude_seen"] and density > 0.5),
        "train_batch_size": batch_size(n_targets, dataset.user_num + dataset.item_num),
        "weight_decay": between(0.7, 0.1) if config["learner"].lower() == "adamw" else 0.0,
    }


def resolve_settings(config: Config, dataset: RowDataset) -> Any:
    """The settings with each derived `auto` replaced, in `config` too, so that checkpoints hold it."""
    read_settings(GUESRSettings, config)
    for key, value in derived_settings(dataset, config).items():
        if config[key] == "auto":
            config[key] = value
    return read_settings(GUESRSettings, config)
