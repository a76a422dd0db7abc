"""Scores from a user's own subclass. The caller supplies it: a model file never names code to import."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from recbole_guesr.serving.guesr_scorer import Cosines
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.queries import Queries


class OwnScorer(Cosines):
    def __init__(self, file: ModelFile, model_class: Any) -> None:
        self.model = model_class.restore(file.settings, file.weights, file.other, file.data(), file.trained)

    @torch.no_grad()
    def scores(self, queries: Queries) -> Tensor:
        return self.model.scores(torch.from_numpy(queries.users), *queries.padded(self.model.max_length))

    @cached_property
    def item_vectors(self) -> Tensor:  # type: ignore[override]
        return self.model.item_vectors().detach()
