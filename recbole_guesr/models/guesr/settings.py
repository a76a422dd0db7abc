"""GUESR's settings, and the rules that derive the `auto` ones from the training rows."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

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
SCORES_PER_TARGET, LONG_RUN = 2_000, 12
# The network gains for long. The ranker makes up for its later epochs, soonest under `future`, and not at all
# on large, dense data. Muon stops gaining much sooner.
MOST_EPOCHS, EPOCHS_WITH_EVIDENCE, EPOCHS_IN_FUTURE, EPOCHS_WITH_MUON = 100, 32, 20, 12


class GUESRSettings(ContrastSettings, PackedSettings):
    """These are the settings of GUESR's network and its training.

    Where `auto` goes from a to b, it is a where users have 8 training rows or fewer on average, b where they
    have 128 or more, and between them by the logarithm of that mean. Data at that upper end, with 500,000
    targets or more, gets the larger network.
    """

    variant_folder = "GUESR"

    MAX_ITEM_LIST_LENGTH: HistoryLength | Auto = "auto"
    """How many of a history's latest items a prediction sees. `auto` is 32 where users have 16 training rows
    or fewer on average, else 64, and 128 for the larger network."""
    hidden_size: Annotated[int, Field(ge=1, le=2_048)] | Auto = "auto"
    """The width of the item vectors. `auto` is 64, or 128 for the larger network."""
    inner_size: Annotated[int, Field(ge=1, le=8_192)] | Auto = "auto"
    """The width of the Transformer's feed-forward network. `auto` is 128, or 256 for the larger network."""
    n_layers: Annotated[int, Field(ge=1, le=24)] | Auto = "auto"
    """The number of Transformer layers. `auto` goes from 1 to 2, and is 3 for the larger network."""
    n_heads: Annotated[int, Field(ge=1, le=32)] = 2
    """The number of attention heads. It must divide `hidden_size`."""
    hidden_dropout_prob: Rate | Auto = "auto"
    """The dropout rate of the states. `auto` goes from 0.5 to 0.1, and is 0.15 for the larger network."""
    attn_dropout_prob: Rate = 0.0
    """The dropout rate of the attention weights."""
    initializer_range: Positive = 0.02
    """The standard deviation of the first, random weights."""
    recency_weight: Weight | Auto = "auto"
    """The weight of the history's recency-weighted mean in the Transformer's input. `auto` goes from 2 to
    0."""
    graph_neighbours: Annotated[int, Field(ge=0, le=256)] = 20
    """How many of an item's strongest neighbours feed its vector. With 0 there is no graph layer."""
    attribute_weight: Weight | Auto = "auto"
    """The weight, in an item's vector, of the mean embedding of its 16 commonest categories. `auto` goes from
    0.6 to 0, and is 0 without categories."""
    n_interests: Annotated[int, Field(ge=0, le=16)] = 2
    """How many interests sum up a history (R of Eq. 5). With 0 there are no capsules."""
    routing_rounds: Annotated[int, Field(ge=1, le=10)] = 2
    """How many rounds of routing find those interests (T of Eq. 4)."""
    interest_residual: bool = True
    """Whether the Transformer's last state is added to each interest."""
    user_weight: Weight = 0.1
    """The weight of the user vector in Eq. 6."""

    loss_type: Literal["CE", "BCE"] = "CE"  # type: ignore[assignment]
    """`CE` is a sampled softmax with the log-Q correction, and `BCE` is the paper's Eq. 8."""
    n_negatives: PoolSize | Auto = "auto"  # type: ignore[assignment]
    """The number of items in a pool of negatives. A step has a pool for every 256 targets, and at most 12.
    `auto` goes from 256 to 512."""
    bucket_negatives: Rate = 0.6
    """The share of a pool that is drawn from the buckets of its queries' items. It applies under `CE`
    only."""
    bucket_distance_weight: Share = 1.0
    """Lambda of Eq. 3. At 1 the buckets follow the items' vectors alone, which gives the best negatives."""
    mask_seen_negatives: bool | Auto = "auto"  # type: ignore[assignment]
    """Whether a user's earlier items are kept out of their negatives. `auto` is true where seen items are
    hidden and users have over 32 training rows on average."""
    lookahead_weight: Weight | Auto = "auto"  # type: ignore[assignment]
    """The weight of the item after a target, as a further right answer. The two after that each weigh 0.7 of
    the one before. `auto` goes from 0.5 to 0."""
    earliness_weight: Weight | Auto = "auto"
    """The weight of the learned shift for targets long before their history's end. `auto` is 2 under a split
    by time, and otherwise 0."""
    cl_interval: Annotated[int, Field(ge=1, le=100)] = 4
    """One step in this many has the contrastive loss, with that many times `cl_weight`. In every step it
    would take up to a tenth of the time."""
    prediction_weight: Positive = 1.0
    """The weight of the next-item loss (theta 1 of Eq. 9)."""

    train_batch_size: BatchSize | Auto = "auto"  # type: ignore[assignment]
    """The number of targets in a step. `auto` is 3,072, or a twentieth of the users and items if that is
    more, up to 32,768. It is less where an epoch would have under 60 steps. A small batch is slow on a large
    catalogue."""
    learner: Annotated[str, Field(pattern=r"(?i)^(adam|adamw|sgd|adagrad|rmsprop)$")] = "adamw"
    """The optimiser: `adam`, `adamw`, `sgd`, `adagrad` or `rmsprop`."""
    muon: bool = False
    """Whether the Muon optimiser moves the linear layers, while `adamw` moves the rest. The larger network
    then trains in about a third of the time, and ends 1% to 2% less accurate."""
    learning_rate: Positive | Auto = "auto"  # type: ignore[assignment]
    """The optimiser's learning rate. `auto` is 0.006 with `muon`, and otherwise 0.003."""
    weight_decay: Weight | Auto = "auto"
    """The optimiser's weight decay (theta 3 of Eq. 9). `auto` goes from 0.7 to 0.1 for `adamw`, and is 0 for
    the others."""
    average_share: Share = 0.2
    """The saved weights are an average over about this share of the steps so far. 0 saves the last ones."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """The number type of training's matrix products. `auto` is bfloat16 where the hardware computes in it.
    Ranked scores are always float32."""
    epochs: Size | Auto = "auto"
    """The most epochs to train. `auto` is 32 with evidence, or 20 under `future`. It is 100 without evidence.
    For the larger network it is 12 with `muon`, and otherwise 100."""
    eval_step: Annotated[int, Field(ge=0)] | Auto = "auto"
    """The number of epochs between validations. `auto` is 1, unless a validation is costly and the run has 12
    epochs or more. Then it is up to 4 with evidence, and 2 without."""
    stopping_step: Annotated[int, Field(ge=0)] = 5
    """How many validations may pass without a gain before the run stops."""

    @model_validator(mode="after")
    def _muon_has_adamw(self) -> "GUESRSettings":
        if self.muon and self.learner.lower() != "adamw":
            raise ValueError(f"muon=true needs learner=adamw, not {self.learner}. Leave one of them out.")
        return self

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
            "learning_rate": 0.006 if given["muon"] else 0.003,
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
    large, epochs = is_large_and_dense(statistics), given["epochs"]
    if epochs == "auto" and large:
        epochs = EPOCHS_WITH_MUON if given["muon"] else MOST_EPOCHS
    elif epochs == "auto" and evidence:
        epochs = EPOCHS_IN_FUTURE if given["protocol"] == "future" else EPOCHS_WITH_EVIDENCE
    elif epochs == "auto":
        epochs = MOST_EPOCHS
    many_scores = statistics.n_validated_users * statistics.n_items > SCORES_PER_TARGET * statistics.n_targets
    costly = many_scores or (large and given["muon"])
    step = math.gcd(epochs, 4 if evidence else 2) if costly and epochs >= LONG_RUN else 1
    return {"epochs": epochs, "eval_step": step}


def batch_size(n_targets: int, n_embeddings: int) -> int:
    """Large enough that the embedding tables never dominate a step, if an epoch then has enough steps."""
    wanted = np.clip(n_embeddings // EMBEDDINGS_PER_TARGET, USUAL_BATCH, LARGEST_BATCH)
    return int(np.clip(n_targets // MIN_STEPS, SMALLEST_BATCH, wanted))
