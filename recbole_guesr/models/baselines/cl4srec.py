"""CL4SRec: SASRec with a contrastive loss between two random views of each sequence."""

from typing import Annotated

import torch
from pydantic import Field
from recbole.config import Config
from recbole.data.dataloader import TrainDataLoader
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import SASRec
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.sequence.augmentation import crop, in_batch_info_nce, mask, pick, reorder
from recbole_guesr.settings.base import Positive, Settings, Share, Weight, read_settings


class CL4SRecSettings(Settings):
    """A step makes two views of each sequence, each by a crop, a mask or a reorder."""

    crop_ratio: Share = 0.6
    """The share of a sequence that a crop keeps."""
    mask_ratio: Share = 0.3
    """The share of its items that a mask hides."""
    reorder_ratio: Share = 0.6
    """The share of its items, in one run, that a reorder shuffles."""
    sequence_cl_weight: Weight = 0.1
    """The weight of the contrastive loss."""
    sequence_cl_temperature: Positive = 1.0
    """The temperature of the contrastive loss."""
    train_batch_size: Annotated[int, Field(ge=1, le=16_384)] = 256
    """The number of sequences in a step. The contrastive loss compares every two of their views."""


class MaskableEmbedding(nn.Module):
    """An item table that also looks up a mask token, one past the items. `weight` holds the items alone."""

    def __init__(self, weight: nn.Parameter) -> None:
        super().__init__()
        self.weight = weight
        self.mask_vector = nn.Parameter(weight.new_zeros(1, weight.shape[1]))

    def forward(self, items: Tensor) -> Tensor:
        return functional.embedding(items, torch.cat([self.weight, self.mask_vector]), padding_idx=0)


class CL4SRec(SASRec):
    """Xie et al., "Contrastive Learning for Sequential Recommendation", on RecBole's SASRec and its loss."""

    settings_class = CL4SRecSettings
    train_loader_class = TrainDataLoader  # its views are of padded rows, so it has no one-pass variant
    item_embedding: nn.Module

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.settings = read_settings(CL4SRecSettings, config)
        self.item_embedding = MaskableEmbedding(self.item_embedding.get_parameter("weight"))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        loss = super().calculate_loss(interaction)
        if not self.settings.sequence_cl_weight:
            return loss
        first, second = (self._encode_a_view(interaction) for _ in range(2))
        return loss + self.settings.sequence_cl_weight * in_batch_info_nce(
            first, second, self.settings.sequence_cl_temperature
        )

    def _encode_a_view(self, interaction: Interaction) -> Tensor:
        sequences = interaction[self.ITEM_SEQ], interaction[self.ITEM_SEQ_LEN]
        views = [
            crop(*sequences, self.settings.crop_ratio),
            mask(*sequences, self.settings.mask_ratio, self.n_items),
            reorder(*sequences, self.settings.reorder_ratio),
        ]
        return self.forward(*pick(views))
