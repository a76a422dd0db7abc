"""Evaluation by top-k lists, for models whose scores are Eq. 6 of queries and item vectors."""

from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_guesr.ranking import Lists, Pairs
from recbole_guesr.sequence.screening import Screen


class Screened(AbstractRecommender):
    """Where `finds_best_items` is true, a trainer calls `best_items` in place of `full_sort_predict`."""

    _screen: Screen | None = None

    @property
    def finds_best_items(self) -> bool:
        """Unless the weights have another type, or a user's subclass has scores of its own."""
        authors = {
            getattr(type(self), name).__module__.partition(".")[0]
            for name in ("forward", "full_sort_predict")
        }
        return (
            authors <= {"torch", "recbole", "recbole_guesr"}
            and self.item_embedding.weight.dtype == torch.float32
        )

    def queries(self, batch: Interaction) -> Tensor:
        """-> [interests, n, d]; see `sequence.scoring`."""
        raise NotImplementedError

    def item_vectors(self) -> Tensor:
        """-> [n_items, d]."""
        raise NotImplementedError

    @torch.no_grad()
    def best_items(self, batch: Interaction, hidden: Pairs, k: int) -> Lists:
        """Each row's top k, without the `hidden` pairs of row and item."""
        self._screen = self._screen or Screen(self.item_vectors())
        return self._screen.best(self.queries(batch), hidden, k)

    def forget_vectors(self) -> None:
        """Drop what was derived from the weights, which may be about to change."""
        self._screen = None

    def train(self, mode: bool = True) -> Any:
        self.forget_vectors()
        return super().train(mode)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.forget_vectors()
        return super().load_state_dict(*args, **kwargs)
