"""Likeness by who has which item, in the rows that a model was trained on."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.neighbours.matrix import rating_matrix, squared_norms, with_values
from recbole_guesr.serving.model_file import ModelFile


class Overlap:
    """The base of the scorers that may have no item vectors."""

    def __init__(self, file: ModelFile) -> None:
        self.file, self.n_items, self.reranker = file, len(file.item_ids) + 1, file.reranker

    def similarities(self, queries: Queries) -> Tensor:
        """Cosines of each query's one item with every item, by who has them; -inf if nobody has both."""
        cosines = torch.from_numpy((self._item_rows[queries.items] @ self._item_columns).toarray())
        return cosines.masked_fill_(cosines == 0, -torch.inf)

    def as_base(self, scores: Tensor) -> Tensor:
        """A model's scores, as the evidence ranker takes them where the file has one. [n, items]."""
        return torch.from_numpy(self.reranker.base_by_scores(scores)) if self.reranker else scores

    def as_matrix(self, queries: Queries, kept: np.ndarray | slice = np.s_[:]) -> csr_array:
        """One where a query has an item, among the `kept` of its entries. -> [n, items]."""
        owners, items = queries.owners()[kept], queries.items[kept]
        return rating_matrix(owners, items, np.ones(len(items)), (len(queries), self.n_items))

    @cached_property
    def matrix(self) -> csr_array:
        """[users, items]."""
        return self.as_matrix(Queries.known(self.file.histories), self.file.trained)

    @cached_property
    def _item_columns(self) -> csr_array:
        """[users, items], each column of length one."""
        return with_values(self.matrix, squared_norms(self.matrix.T.tocsr())[self.matrix.indices] ** -0.5)

    @cached_property
    def _item_rows(self) -> csr_array:
        return self._item_columns.T.tocsr()


def with_items_below(queries: Queries, n_items: int) -> Queries:
    """The histories without the items that a model has no number for. That may leave one empty."""
    kept = queries.items < n_items
    return replace(
        queries,
        items=queries.items[kept],
        offsets=np.append(0, kept.cumsum())[queries.offsets],
        times=None if queries.times is None else queries.times[kept],
    )
