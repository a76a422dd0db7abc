"""User-KNN as RecBole general recommenders: one predictor, and four ways to partition the users."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import EvaluatorType, InputType, ModelType
from scipy.sparse import csr_array
from torch import Tensor

from recbole_guesr.errors import UserError
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.knn.trainer import PartitionTrainer
from recbole_guesr.models.standalone import Standalone
from recbole_guesr.neighbours import partitioners
from recbole_guesr.neighbours.genetic import Progress
from recbole_guesr.neighbours.index import blocks
from recbole_guesr.neighbours.matrix import rating_matrix
from recbole_guesr.neighbours.partitioners import Partition
from recbole_guesr.neighbours.predictors import ItemRanker, RatingPredictor
from recbole_guesr.neighbours.settings import (
    GACFSettings,
    KMeansSettings,
    KNNSettings,
    PCAGAKMSettings,
    RankSettings,
)
from recbole_guesr.settings.base import read_settings

Rows = tuple[Tensor, Tensor, Tensor]  # users, items, ratings


class UserKNN(Standalone, GeneralRecommender):
    """Collaborative filtering over all users; subclasses confine it to clusters.

    Under value metrics such as MAE it predicts ratings. Otherwise it ignores them, and ranks.
    """

    type = ModelType.TRADITIONAL
    input_type = InputType.POINTWISE
    predicts_ratings = True
    trainer_class = PartitionTrainer
    settings_class: ClassVar[Any] = KNNSettings
    other_parameter_name = ("labels", "search_history", "known_rows")

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        super().__init__(config, dataset)
        self.keep_catalogue(dataset)
        # A mixin, such as the evidence ranker, has a settings class of its own.
        own = next(
            base
            for base in type(self).__mro__
            if issubclass(base, UserKNN) and "settings_class" in vars(base)
        )
        self.settings, self.seed = read_settings(own.settings_class, config), config["seed"]
        self.rating_field = config["LABEL_FIELD"] if config["eval_type"] == EvaluatorType.VALUE else None
        if self.rating_field and self.rating_field not in dataset.inputs:
            raise UserError(
                f"{config['dataset']} has no {self.rating_field} column to predict. "
                "Name it with --LABEL_FIELD, or use a ranking protocol."
            )
        self.known_rows = self._rows(dataset.inputs)
        self.training_matrix = self._matrix(self.known_rows)
        self.labels = torch.zeros(self.n_users, dtype=torch.int32)
        self.search_history = torch.empty(0)
        self._phase_rows: Rows | None = None

    def partition(self, matrix: csr_array, progress: Progress) -> Partition:
        """Cluster the users of `matrix` [users, items], each of whom has a row."""
        return partitioners.one_cluster(matrix)

    def fit_partition(self, progress: Progress) -> None:
        """Partition the users by their training rows."""
        found = partitioners.among_active(self.training_matrix, lambda rows: self.partition(rows, progress))
        self.labels, self.search_history = map(torch.from_numpy, found)
        self._forget()

    def observe(self, rows: Interaction) -> None:
        """Predict from `rows` from now on. The partition stays as it is."""
        self.known_rows = self._rows(rows)
        self._forget()

    @contextmanager
    def seeing_only(self, rows: Interaction) -> Iterator[None]:
        """Predict from `rows` for a while, whatever a checkpoint loaded meanwhile knows."""
        self._phase_rows = self._rows(rows)
        self._forget()
        try:
            yield
        finally:
            self._phase_rows = None
            self._forget()

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = (interaction[field].cpu().numpy() for field in (self.USER_ID, self.ITEM_ID))
        scores = (
            self._predictor.predict(users, items) if self.rating_field else self._pair_scores(users, items)
        )
        return torch.from_numpy(scores).float().to(self.device)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return (
            torch.from_numpy(self._scores(interaction[self.USER_ID].cpu().numpy())).view(-1).to(self.device)
        )

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para)
        self._forget()

    def serving_state(self) -> dict[str, Any]:
        settings = self.settings.model_dump(include=set(RankSettings.model_fields))
        return {"family": "knn", "labels": self.labels, "settings": settings}

    @cached_property
    def _known(self) -> csr_array:
        return self._matrix(self._phase_rows or self.known_rows)

    @cached_property
    def _predictor(self) -> RatingPredictor:
        return RatingPredictor(self._known, self.labels.cpu().numpy(), self.settings)

    @cached_property
    def _ranker(self) -> ItemRanker:
        """Neighbours offer their training rows only, which is all that other models learn from."""
        return ItemRanker(self.training_matrix, self.labels.cpu().numpy(), self.settings)

    def _forget(self) -> None:
        for name in ("_known", "_predictor", "_ranker"):
            self.__dict__.pop(name, None)

    def _scores(self, users: np.ndarray) -> np.ndarray:
        return self._ranker.scores(self._known[users], users)

    def _pair_scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        askers, rows = np.unique(users, return_inverse=True)
        scores = np.empty(len(users), np.float32)
        for block in blocks(len(askers), self.n_items):
            asked = (block.start <= rows) & (rows < block.stop)
            scores[asked] = self._scores(askers[block])[rows[asked] - block.start, items[asked]]
        return scores

    def _rows(self, rows: Interaction) -> Rows:
        ratings = rows[self.rating_field].float() if self.rating_field else torch.ones(len(rows))
        return rows[self.USER_ID].int(), rows[self.ITEM_ID].int(), ratings

    def _matrix(self, rows: Rows) -> csr_array:
        users, items, ratings = (column.cpu().numpy() for column in rows)
        return rating_matrix(users, items, ratings, (self.n_users, self.n_items))


class KMeansCF(UserKNN):
    """User-KNN within k-means clusters."""

    settings_class: ClassVar[Any] = KMeansSettings

    def partition(self, matrix: csr_array, progress: Progress) -> Partition:
        return partitioners.kmeans(matrix, self.settings, self.seed)


class PCAGAKM(KMeansCF):
    """User-KNN within k-means clusters of principal components, from centres that a GA searched."""

    settings_class = PCAGAKMSettings

    def partition(self, matrix: csr_array, progress: Progress) -> Partition:
        return partitioners.ga_kmeans(matrix, self.settings, self.seed, progress)


class GACF(UserKNN):
    """User-KNN within clusters whose number, centres and sizes a GA searched for the least error."""

    settings_class = GACFSettings

    def partition(self, matrix: csr_array, progress: Progress) -> Partition:
        return partitioners.genetic(matrix, self.settings, bool(self.rating_field), self.seed, progress)
