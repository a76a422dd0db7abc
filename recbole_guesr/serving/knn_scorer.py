"""User-KNN scores from a model file: its histories are the model, beside the users' clusters."""

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.neighbours.matrix import rating_matrix, squared_norms, with_values
from recbole_guesr.neighbours.predictors import ItemRanker
from recbole_guesr.neighbours.settings import RankSettings
from recbole_guesr.serving.model_file import ModelFile


class KNNScorer:
    """As in evaluation, neighbours offer only the rows that the model was trained on."""

    def __init__(self, file: ModelFile) -> None:
        everyone, labels = Queries.known(file.histories), file.model["labels"].numpy()
        if labels.shape != everyone.users.shape:
            raise ValueError("its clusters do not fit its ids")
        self.n_items, self.reranker = len(file.item_ids) + 1, file.reranker
        self.matrix = self._matrix(everyone, file.trained)
        self.ranker = ItemRanker(self.matrix, labels, RankSettings(**file.model["settings"]))

    def scores(self, queries: Queries) -> Tensor:
        """-> [n, items]."""
        scores = torch.from_numpy(self.ranker.scores(self._matrix(queries, slice(None)), queries.users))
        return torch.from_numpy(self.reranker.base_by_scores(scores)) if self.reranker else scores

    def similarities(self, queries: Queries) -> Tensor:
        """Cosines of each query's one item with every item, by who has them; -inf if nobody has both."""
        cosines = torch.from_numpy((self._item_rows[queries.items] @ self._item_columns).toarray())
        return cosines.masked_fill_(cosines == 0, -torch.inf)

    @cached_property
    def _item_columns(self) -> csr_array:
        """[users, items], each column of length one."""
        return with_values(self.matrix, squared_norms(self.matrix.T.tocsr())[self.matrix.indices] ** -0.5)

    @cached_property
    def _item_rows(self) -> csr_array:
        return self._item_columns.T.tocsr()

    def _matrix(self, queries: Queries, kept: np.ndarray | slice) -> csr_array:
        owners, items = queries.owners()[kept], queries.items[kept]
        return rating_matrix(owners, items, np.ones(len(items)), (len(queries), self.n_items))
