"""User-KNN scores from a model file: its histories are the model, beside the users' clusters."""

import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.neighbours.predictors import ItemRanker
from recbole_guesr.neighbours.settings import RankSettings
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.overlap import Overlap


class KNNScorer(Overlap):
    """As in evaluation, neighbours offer only the rows that the model was trained on."""

    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        labels = file.model["labels"].numpy()
        if labels.shape != (len(file.user_ids) + 1,):
            raise ValueError("its clusters do not fit its ids")
        self.ranker = ItemRanker(self.matrix, labels, RankSettings(**file.model["settings"]))

    def scores(self, queries: Queries) -> Tensor:
        """-> [n, items]."""
        return self.as_base(torch.from_numpy(self.ranker.scores(self.as_matrix(queries), queries.users)))
