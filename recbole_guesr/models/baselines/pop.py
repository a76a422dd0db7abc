"""RecBole's Pop with true counts."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.general_recommender import pop
from torch import Tensor

from recbole_guesr.host.contract import is_stock


class Pop(pop.Pop):
    """Rank items by their number of training rows.

    RecBole's own counts an item once a batch, sampled negatives included. That stands under
    `protocol=recbole` only.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.only_counts = not is_stock(config)
        if self.only_counts:
            counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)
            self.item_cnt = counts[:, None].to(self.device)
            self.max_cnt = self.item_cnt.amax(0)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.fake_loss.sum() * 0 if self.only_counts else super().calculate_loss(interaction)
