"""GUESR's settings, and the rules that derive the `auto` ones from the training rows."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.loaders.packed import BatchSize, PackedSettings, PoolSize
from recbole_guesr.models.evidence import can_rerank
from recbole_guesr.settings.base import Auto, Positive, Rate, Share, Size, Statistics, Weight
from recbole_guesr.settings.general import HistoryLength

SPARSE_HISTORY, DENSE_HISTORY = 8, 128
SHORT_WINDOW, LONG_WINDOW = 32, 64
MIN_STEPS = 60
# Dense data of this many targets repays a larger network.
LARGE_DATA = 500_000
LARGE_NETWORK = {
    "MAX_ITEM_LIST_LENGTH": 128,
    "hidden_size": 128,
    "inner_size": 256,
    "n_layers": 3,
    "hidden_dropout_prob": 0.15,
}
SMALLEST_BATCH, USUAL_BATCH, LARGEST_BATCH = 8, 3_072, 32_768
# On a GPU the optimiser visits every embedding in each step. This many cost less than one target does.
EMBEDDINGS_PER_TARGET = 20
# Validation scores about this many items in half the time that training takes for one target.
SCORES_PER_TARGET, LONG_RUN = 2_000, 20
# The network gains for long. The ranker makes up for its later epochs, soonest under `future`, and not at all
# on large, dense data.
MOST_EPOCHS, EPOCHS_WITH_EVIDENCE, EPOCHS_IN_FUTURE = 100, 32, 20


class GUESRSettings(ContrastSettings, PackedSettings):
    """A key with no note here is RecBole's, or has one in a base."""

    variant_folder = "GUESR"

    MAX_ITEM_LIST_LENGTH: HistoryLength | Auto = "auto"
    """Items that a prediction sees."""
    hidden_size: Annotated[int, Field(ge=1, le=2_048)] | Auto = "auto"
    inner_size: Annotated[int, Field(ge=1, le=8_192)] | Auto = "auto"
    """The width of the Transformer's feed-forward network."""
    n_layers: Annotated[int, Field(ge=1, le=24)] | Auto = "auto"
    n_heads: Annotated[int, Field(ge=1, le=32)] = 2
    hidden_dropout_prob: Rate | Auto = "auto"
    attn_dropout_prob: Rate = 0.0
    initializer_range: Positive = 0.02
    recency_weight: Weight | Auto = "auto"
    """The weight of the prefix's recency-weighted mean in the Transformer's input."""
    graph_neighbours: Annotated[int, Field(ge=0, le=256)] = 20
    """The strongest edges that feed an item's vector; 0 for no graph layer."""
    attribute_weight: Weight | Auto = "auto"
    """The weight of the mean embedding of an item's attribute values in its vector."""
    n_interests: Annotated[int, Field(ge=1, le=16)] = 2
    """R of Eq. 5."""
    routing_rounds: Annotated[int, Field(ge=1, le=10)] = 2
    """T of Eq. 4."""
    interest_residual: bool = True
    """Whether the last sequential pattern is added to each interest."""
    user_weight: Weight = 0.1
    """The weight of the user vector in Eq. 6."""

    loss_type: Literal["CE", "BCE"] = "CE"  # type: ignore[assignment]
    """A sampled softmax, or Eq. 8."""
    n_negatives: PoolSize | Auto = "auto"  # type: ignore[assignment]
    bucket_negatives: Rate = 0.6
    """The share of a pool that is drawn from the buckets of its queries' items."""
    bucket_distance_weight: Share = 1.0
    """Those negatives are best from buckets that follow the vectors alone."""
    mask_seen_negatives: bool | Auto = "auto"  # type: ignore[assignment]
    lookahead_weight: Weight | Auto = "auto"  # type: ignore[assignment]
    earliness_weight: Weight | Auto = "auto"
    """The weight of the learned shift for targets long before their history's end."""
    prediction_weight: Positive = 1.0
    """Theta 1 of Eq. 9."""

    train_batch_size: BatchSize | Auto = "auto"  # type: ignore[assignment]
    learner: Annotated[str, Field(pattern=r"(?i)^(adam|adamw|sgd|adagrad|rmsprop)$")] = "adamw"
    weight_decay: Weight | Auto = "auto"
    """Theta 3 of Eq. 9."""
    average_share: Share = 0.2
    """The share of the steps so far that the averaged weights reach back over."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    epochs: Size | Auto = "auto"
    """The most: 32 with evidence, or 20 under `future`. It is 100 without, and on large, dense data."""
    eval_step: Annotated[int, Field(ge=0)] | Auto = "auto"
    """Epochs between validations: on a long run where one is costly, 4 with evidence and 2 without."""
    stopping_step: Annotated[int, Field(ge=0)] = 5

    @property
    def bucket_share(self) -> float:
        """`bucket_negatives`, where the loss corrects for how negatives are drawn."""
        return self.bucket_negatives if self.loss_type == "CE" else 0

    @classmethod
    def derived(cls, statistics: Statistics, given: Mapping[str, Any]) -> dict[str, Any]:
        length = statistics.mean_length
        density = np.interp(np.log(length), np.log([SPARSE_HISTORY, DENSE_HISTORY]), [0, 1])

        def between(sparse: float, dense: float) -> float:
            return round(float(sparse + density * (dense - sparse)), 3)

        usual = schedule(statistics, given) | {
            "MAX_ITEM_LIST_LENGTH": SHORT_WINDOW if length <= SHORT_WINDOW / 2 else LONG_WINDOW,
            "hidden_size": 64,
            "inner_size": 128,
            "attribute_weight": between(0.6, 0) if statistics.has_attributes() else 0.0,
            "n_layers": round(between(1, 2)),
            "hidden_dropout_prob": between(0.5, 0.1),
            "recency_weight": between(2, 0),
            "lookahead_weight": between(0.5, 0),
            "earliness_weight": 2.0 if given["eval_args"]["order"] == "TO" else 0.0,
            "n_negatives": 64 * round(between(4, 8)),
            "mask_seen_negatives": bool(given["exclude_seen"] and density > 0.5),
            "train_batch_size": batch_size(statistics.n_targets, statistics.n_users + statistics.n_items),
            "weight_decay": between(0.7, 0.1) if str(given["learner"]).lower() == "adamw" else 0.0,
        }
        return usual | LARGE_NETWORK if is_large_and_dense(statistics) else usual


def is_large_and_dense(statistics: Statistics) -> bool:
    return statistics.mean_length >= DENSE_HISTORY and statistics.n_targets >= LARGE_DATA


def schedule(statistics: Statistics, given: Mapping[str, Any]) -> dict[str, Any]:
    """`epochs`, and an `eval_step` that divides them, so that the last is validated."""
    evidence = can_rerank(given) if given["evidence"] == "auto" else given["evidence"]
    with_evidence = EPOCHS_IN_FUTURE if given["protocol"] == "future" else EPOCHS_WITH_EVIDENCE
    epochs = given["epochs"]
    if epochs == "auto":
        epochs = with_evidence if evidence and not is_large_and_dense(statistics) else MOST_EPOCHS
    costly = statistics.n_validated_users * statistics.n_items > SCORES_PER_TARGET * statistics.n_targets
    step = math.gcd(epochs, 4 if evidence else 2) if costly and epochs >= LONG_RUN else 1
    return {"epochs": epochs, "eval_step": step}


def batch_size(n_targets: int, n_embeddings: int) -> int:
    """Large enough that the embedding tables never dominate a step, if an epoch then has enough steps."""
    wanted = np.clip(n_embeddings // EMBEDDINGS_PER_TARGET, USUAL_BATCH, LARGEST_BATCH)
    return int(np.clip(n_targets // MIN_STEPS, SMALLEST_BATCH, wanted))
