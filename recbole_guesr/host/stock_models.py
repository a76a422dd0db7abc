"""Repairs to single stock models, and their defaults for classes that derive from them."""

import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.data.transform import MaskItemSequence
from recbole.model.general_recommender import DGCF, ItemKNN, SLIMElastic
from recbole.model.sequential_recommender import (
    DIEN,
    DIN,
    FDSA,
    GCSAN,
    SRGNN,
    BERT4Rec,
    GRU4RecF,
    RepeatNet,
    SASRecF,
)
from scipy.sparse import csr_matrix
from torch import Tensor

from recbole_guesr.host.layers import STOCK_PROTOCOL
from recbole_guesr.host.lookup import STOCK_PROPERTIES
from recbole_guesr.host.patching import wrap
from recbole_guesr.sequence.session_graphs import session_graphs

Original = Callable[..., Any]


def install() -> None:
    wrap(Config, "_load_internal_config_dict", _inherit_stock_defaults)
    wrap(Config, "_load_internal_config_dict", _give_repeatnet_no_negatives)
    wrap(ItemKNN, "__init__", _keep_scores_compressed)
    wrap(SLIMElastic, "__init__", _compress_interactions)
    wrap(DGCF, "__init__", _sample_no_more_than_exist)
    for model_class in (FDSA, GRU4RecF, SASRecF, DIN, DIEN):
        model_class.other_parameter = _nothing_but_weights
    wrap(MaskItemSequence, "__init__", _leave_room_for_one_mask)
    wrap(MaskItemSequence, "_neg_sample", _draw_if_any_is_left)
    wrap(BERT4Rec, "calculate_loss", _zero_without_targets)
    wrap(SRGNN, "_get_slice", lambda _original, _model, items: (*session_graphs(items), items > 0))
    wrap(GCSAN, "_get_slice", lambda _original, _model, items: session_graphs(items))
    # LightGCN and the other graph models build their adjacency matrices with a deprecated constructor.
    warnings.filterwarnings("ignore", message=r"torch\.sparse\.SparseTensor", module=r"recbole\.")


def _inherit_stock_defaults(
    original: Original, config: Config, model: str, model_class: Any, dataset: str
) -> None:
    """RecBole looks for defaults under a model's own name only, so a subclass of SASRec would get none."""
    names = (ancestor.__name__ for ancestor in model_class.__mro__)
    stock = (name for name in names if (STOCK_PROPERTIES / "model" / f"{name}.yaml").is_file())
    original(config, next(stock, model), model_class, dataset)


def _give_repeatnet_no_negatives(
    original: Original, config: Config, model: str, model_class: Any, dataset: str
) -> None:
    """RecBole adds a row with a random item for each target, and RepeatNet learns those as targets too."""
    original(config, model, model_class, dataset)
    if issubclass(model_class, RepeatNet) and config.internal_config_dict["protocol"] != STOCK_PROTOCOL:
        config.internal_config_dict["train_neg_sample_args"] = None


def _keep_scores_compressed(original: Original, model: Any, config: Config, dataset: Any) -> None:
    """RecBole turns the scores into Python lists, which are large and which no weights-only load opens."""
    with mock.patch.object(csr_matrix, "tolil", lambda matrix: matrix):
        original(model, config, dataset)


def _compress_interactions(original: Original, model: Any, config: Config, dataset: Any) -> None:
    """RecBole saves these as Python lists too."""
    original(model, config, dataset)
    model.interaction_matrix = model.interaction_matrix.tocsr()


def _sample_no_more_than_exist(original: Original, model: Any, config: Config, dataset: Any) -> None:
    """With few batches in an epoch, RecBole asks for more distinct users or items than there are."""
    original(model, config, dataset)
    model.cor_batch_size = min(model.cor_batch_size, model.n_users, model.n_items)


def _nothing_but_weights(_model: Any) -> dict[str, Any]:
    """RecBole pickles the feature layer with its whole dataset, though the state dict has its weights."""
    return {}


def _leave_room_for_one_mask(original: Original, transform: Any, config: Config) -> None:
    """RecBole rounds the number of masked places down to none for a short window."""
    original(transform, config)
    transform.mask_item_length = max(transform.mask_item_length, 1)


def _draw_if_any_is_left(original: Original, transform: Any, history: list[int], n_items: int) -> int:
    """RecBole draws for ever when a history holds the whole catalogue."""
    exhausted = len(history) >= n_items - 1 and len({0, *history}) == n_items
    return 0 if exhausted else original(transform, history, n_items)


def _zero_without_targets(original: Original, model: Any, interaction: Interaction) -> Tensor:
    """RecBole divides by the number of masked places, which a small batch may leave at zero."""
    if interaction[model.MASK_INDEX].any():
        return original(model, interaction)
    return torch.zeros((), device=model.device, requires_grad=True)
