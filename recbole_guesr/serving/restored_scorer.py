"""Scores from any RecBole model, once `models.restored` has built it again."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.neighbours.matrix import row_ids, with_values
from recbole_guesr.serving.guesr_scorer import Cosines
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.overlap import Overlap, with_items_below

NEIGHBOURS = 20


class RestoredScorer(Overlap):
    """An update may have added users and items to the file, after those that `model` has numbers for."""

    def __init__(self, file: ModelFile, model: Any) -> None:
        super().__init__(file)
        self.model = model

    def scores(self, queries: Queries) -> Tensor:
        """A history that the model can make nothing of gets the items' numbers of rows. -> [n, items]."""
        model = self.model
        users = np.where(queries.users < model.n_users, queries.users, 0)
        known = replace(with_items_below(queries, model.n_items), users=users)
        by_vectors = self.reranker and model.asks_with_vectors
        scores = torch.full((len(queries), self.n_items), -torch.inf)
        readable = np.diff(known.offsets) > 0 if model.reads_histories else self._has_rows[users]
        if len(rows := np.flatnonzero(readable)):
            if self.reranker and by_vectors:
                scores[rows] = torch.from_numpy(self.reranker.base_by_vectors(model.queries(known[rows])))
            else:
                scores[rows, : model.n_items] = model.scores(known[rows])
        for row in np.flatnonzero(~readable):
            scores[row, : model.n_items] = self._by_neighbours(known[np.array([row])])
        return scores if by_vectors else self.as_base(scores)

    def _by_neighbours(self, query: Queries) -> Tensor:
        """The mean scores of the known users who are most like one history, weighted by their cosines."""
        alike = self.as_matrix(query) @ self._user_columns
        if not alike.nnz:
            return self._rows_by_item
        best = np.lexsort((alike.indices, -alike.data))[:NEIGHBOURS]
        weights = torch.from_numpy(alike.data[best] / alike.data[best].sum())
        return weights @ self.model.scores(
            Queries.known(self.file.histories)[alike.indices[best].astype(int)]
        )

    @cached_property
    def _learned(self) -> csr_array:
        return self.matrix[: self.model.n_users]

    @cached_property
    def _has_rows(self) -> np.ndarray:
        return np.diff(self._learned.indptr) > 0

    @cached_property
    def _user_columns(self) -> csr_array:
        """[items, users], each column of length one."""
        lengths = np.diff(self._learned.indptr)[row_ids(self._learned)]
        return with_values(self._learned, lengths**-0.5).T.tocsr()

    @cached_property
    def _rows_by_item(self) -> Tensor:
        return torch.from_numpy(self._learned.sum(axis=0)[: self.model.n_items])


class VectorScorer(Cosines, RestoredScorer):
    """For a model that has a vector for each item."""

    @cached_property
    def item_vectors(self) -> Tensor:  # type: ignore[override]
        if self.reranker and self.reranker.vectors is not None:
            return self.reranker.vectors
        return torch.nn.functional.pad(self.model.item_vectors, (0, 0, 0, self.n_items - self.model.n_items))

    def similarities(self, queries: Queries) -> Tensor:
        """An item that has no vector is like no other."""
        cosines = super().similarities(queries)
        return cosines.masked_fill_(cosines == 0, -torch.inf)


def restored_scorer(file: ModelFile, model: Any) -> RestoredScorer:
    return (RestoredScorer if model.item_vectors is None else VectorScorer)(file, model)
