"""Repairs to single stock models. Each is mixed in just ahead of RecBole's class."""

from typing import Any

import torch
from recbole.config import Config
from recbole.data import transform
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from scipy.sparse import csr_matrix, dok_matrix
from torch import Tensor

from recbole_guesr.host.patching import during
from recbole_guesr.sequence.session_graphs import session_graphs


class FilledAdjacency(AbstractRecommender):
    """RecBole fills the graph with a private method that scipy has dropped."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with during(dok_matrix, "_update", lambda matrix, entries: matrix._dict.update(entries)):
            super().__init__(*args, **kwargs)


class CompressedScores(AbstractRecommender):
    """RecBole turns the scores into Python lists, which are large and which no weights-only load opens."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with during(csr_matrix, "tolil", lambda matrix: matrix):
            super().__init__(*args, **kwargs)


class CompressedInteractions(AbstractRecommender):
    """RecBole saves these as Python lists too."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.interaction_matrix: Any = self.interaction_matrix.tocsr()


class BoundedSample(AbstractRecommender):
    """With few batches in an epoch, RecBole asks for more distinct users or items than there are."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cor_batch_size: int = min(self.cor_batch_size, self.n_users, self.n_items)


class NothingButWeights(AbstractRecommender):
    """RecBole pickles the feature layer with its whole dataset, though the state dict has its weights."""

    def other_parameter(self) -> dict[str, Any]:
        saved = super().other_parameter()
        return {name: value for name, value in saved.items() if not isinstance(value, torch.nn.Module)}


class ZeroWithoutTargets(AbstractRecommender):
    """RecBole divides by the number of masked places, which a small batch may leave at zero."""

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if interaction[self.MASK_INDEX].any():
            return super().calculate_loss(interaction)
        return torch.zeros((), device=self.device, requires_grad=True)


class BatchedGraphs(AbstractRecommender):
    """RecBole builds each session's graph in a Python loop."""

    def _get_slice(self, items: Tensor) -> tuple[Tensor, ...]:
        return session_graphs(items)


class BatchedGraphsAndMask(AbstractRecommender):
    def _get_slice(self, items: Tensor) -> tuple[Tensor, ...]:
        return *session_graphs(items), items > 0


# By name, so that no model is imported before it is wanted.
REPAIRS: dict[str, type] = {
    **dict.fromkeys(("LightGCN", "NGCF", "GCMC", "NCL", "SpectralCF", "KGIN", "MCCLK"), FilledAdjacency),
    **dict.fromkeys(("FDSA", "GRU4RecF", "SASRecF", "DIN", "DIEN"), NothingButWeights),
    "ItemKNN": CompressedScores,
    "SLIMElastic": CompressedInteractions,
    "DGCF": BoundedSample,
    "BERT4Rec": ZeroWithoutTargets,
    "GCSAN": BatchedGraphs,
    "SRGNN": BatchedGraphsAndMask,
}


class MaskItemSequence(transform.MaskItemSequence):
    """BERT4Rec's masking, for short windows and small catalogues too."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        # RecBole rounds the number of masked places down to none for a short window.
        self.mask_item_length: int = max(self.mask_item_length, 1)

    def _neg_sample(self, item_set: list[int], n_items: int) -> int:
        """RecBole draws for ever when a history holds the whole catalogue."""
        exhausted = len(item_set) >= n_items - 1 and len({0, *item_set}) == n_items
        return 0 if exhausted else super()._neg_sample(item_set, n_items)
