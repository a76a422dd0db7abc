"""CL4SRec: SASRec with a contrastive loss between two random views of each sequence."""

from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import SASRec
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.sequence.augmentation import crop, in_batch_info_nce, mask, pick, reorder
from recbole_guesr.settings.validation import read_settings

Ratio = Annotated[float, Field(ge=0, le=1)]


class CL4SRecSettings(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    crop_ratio: Ratio
    mask_ratio: Ratio
    reorder_ratio: Ratio
    sequence_cl_weight: Annotated[float, Field(ge=0)]
    sequence_cl_temperature: Annotated[float, Field(gt=0)]
    # The contrastive loss compares every two views of a batch.
    train_batch_size: Annotated[int, Field(ge=1, le=16_384)]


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
