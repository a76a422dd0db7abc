"""The rules that only count, and that a model has to beat."""

from functools import cached_property
from typing import Any, ClassVar

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from torch import Tensor

from recbole_guesr.data.splits import TRAIN
from recbole_guesr.errors import UserError
from recbole_guesr.evidence.baselines import PCTMSettings
from recbole_guesr.loaders.datasets import RowDataset, queries_in
from recbole_guesr.models.weightless import WeightlessTrainer
from recbole_guesr.serving.counting_scorer import Rule, make_rule


class Counting(GeneralRecommender):
    """Scores each query's whole history by a rule over the training rows."""

    type = ModelType.TRADITIONAL
    input_type = InputType.POINTWISE
    trainer_class = WeightlessTrainer
    other_parameter_name = ("trained",)
    only_counts = True
    rule_name: ClassVar[str]

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        if not isinstance(dataset, RowDataset):
            raise UserError(f"{config['model']} needs one row per interaction.")
        super().__init__(config, dataset)
        self.split_rows, self.trained = dataset.split_rows, torch.from_numpy(dataset.parts == TRAIN)
        self.settings = config.final_config_dict

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        scores = self._rule(queries_in(interaction, self.USER_ID, self.split_rows))
        return torch.from_numpy(scores).float().to(self.device)

    def predict(self, interaction: Interaction) -> Tensor:
        return self.full_sort_predict(interaction).gather(1, interaction[self.ITEM_ID][:, None]).flatten()

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para)
        self.__dict__.pop("_rule", None)

    @cached_property
    def _rule(self) -> Rule:
        rows = self.split_rows.rows[self.trained.cpu().numpy()]
        return make_rule(self.rule_name, rows, self.n_items - 1, self.settings)


class RecentPop(Counting):
    """What is popular now: each item's rows, decayed by their age."""

    rule_name = "RecentPop"


class OwnItems(Counting):
    """A user's own items again, and then what is popular now."""

    rule_name = "OwnItems"


class PCTM(Counting):
    """Smoothed transition counts, pooled over a history (Petrov et al., RecSys 2026)."""

    rule_name = "PCTM"
    settings_class: ClassVar[Any] = PCTMSettings
