"""Scores from a user's own subclass. The caller supplies it: a model file never names code to import."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.serving.guesr_scorer import Cosines
from recbole_guesr.serving.model_file import ModelFile


class OwnScorer(Cosines):
    def __init__(self, file: ModelFile, model_class: Any) -> None:
        self.model = model_class.restore(file.settings, file.weights, file.other, file.data(), file.trained)
        self.n_items, self.n_with_rows = len(file.item_ids) + 1, file.n_with_rows
        self.reranker = file.reranker

    def scores(self, queries: Queries) -> Tensor:
        """The class has no number for an item without rows, so it reads histories without those."""
        kept = queries.items <= self.n_with_rows
        offsets = np.append(0, kept.cumsum())[queries.offsets]
        rows = np.flatnonzero(np.diff(offsets))
        scores = torch.full((len(queries), self.n_items), -torch.inf)
        if len(rows):
            known = Queries(queries.users, queries.items[kept], offsets)[rows]
            scores[rows] = self.model.scores(known, self.reranker).float()
        return scores

    @cached_property
    def item_vectors(self) -> Tensor:  # type: ignore[override]
        vectors = self.reranker.vectors if self.reranker else None
        return self.model.item_vectors().detach() if vectors is None else vectors
