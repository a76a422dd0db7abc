"""Per-user rating metrics (Eq. 5-7 of the GA paper)."""

from typing import Any

import numpy as np
from recbole.evaluator.base_metric import AbstractMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_guesr.errors import UserError
from recbole_guesr.host.collector import USERS


def user_mae(users: np.ndarray, predictions: np.ndarray, ratings: np.ndarray) -> float:
    """The mean over users of each one's mean absolute error (Eq. 5). All [rows]."""
    return float(
        np.mean(_by_user(users, np.abs(predictions - ratings)) / _by_user(users, np.ones(len(users))))
    )


def precision(users: np.ndarray, listed: np.ndarray, relevant: np.ndarray) -> float:
    """The mean over users of the relevant share of their list (Eq. 6). All [rows]."""
    return float(np.mean(_by_user(users, listed & relevant) / _by_user(users, listed)))


def recall(users: np.ndarray, listed: np.ndarray, relevant: np.ndarray) -> float:
    """The mean share of their relevant rows that is listed, over users who have any (Eq. 7). All [rows]."""
    hits, totals = _by_user(users, listed & relevant), _by_user(users, relevant)
    return float(np.mean(hits[totals > 0] / totals[totals > 0])) if totals.any() else 0.0


def list_positions(users: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Each row's place, from 0, among its user's rows by falling prediction. Ties keep row order. [rows]."""
    order = np.lexsort((-predictions, users))
    positions = np.empty(len(users), np.int64)
    positions[order] = np.arange(len(users)) - np.searchsorted(users[order], users[order])
    return positions


def _by_user(users: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(users, return_inverse=True)[1], values)


def _columns(collected: DataStruct) -> list[np.ndarray]:
    return [collected.get(key).numpy().ravel() for key in (USERS, "rec.score", "data.label")]


class PerUserMetric(AbstractMetric):
    metric_type = EvaluatorType.VALUE
    metric_need = ("rec.score", "data.label", USERS)


class UserMAE(PerUserMetric):
    smaller = True

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        return {"usermae": round(user_mae(*_columns(dataobject)), self.decimal_place)}


class ListMetric(PerUserMetric):
    """Judges each user's `topk` held-out items of highest predicted rating."""

    per_topk = True

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.lengths, self.threshold = config["topk"], config["relevant_above"]
        if isinstance(self.threshold, bool) or not isinstance(self.threshold, int | float):
            raise UserError(
                f"{type(self).__name__} needs relevant_above, a rating such as 3; got {self.threshold!r}."
            )

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        users, predictions, ratings = _columns(dataobject)
        positions, relevant = list_positions(users, predictions), ratings > self.threshold
        name = type(self).__name__.lower()
        return {
            f"{name}@{length}": round(self.measure(users, positions < length, relevant), self.decimal_place)
            for length in self.lengths
        }


class RatingPrecision(ListMetric):
    measure = staticmethod(precision)


class RatingRecall(ListMetric):
    measure = staticmethod(recall)
