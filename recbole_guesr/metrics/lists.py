"""RecBole's measures of whole lists, without the padding id, which also marks a place left empty."""

from typing import Any

import numpy as np
from recbole.evaluator import metrics
from recbole.evaluator.base_metric import AbstractMetric
from recbole.evaluator.collector import DataStruct

from recbole_guesr.host.contract import is_stock


class OverListedItems(AbstractMetric):
    """Mixed in ahead of a RecBole metric, whose formula it keeps. `protocol=recbole` keeps its number."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.counts_padding = is_stock(config)

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        if self.counts_padding:
            return super().calculate_metric(dataobject)
        name, lists = type(self).__name__.lower(), dataobject.get("rec.items").numpy()
        values = {k: self.measure(lists[:, :k], dataobject) if lists.any() else 0.0 for k in self.topk}
        return {f"{name}@{k}": round(float(value), self.decimal_place) for k, value in values.items()}

    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        """The metric of lists [users, k], of which at least one holds an item."""
        raise NotImplementedError


class ItemCoverage(OverListedItems, metrics.ItemCoverage):
    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        return self.get_coverage(_listed(lists), collected.get("data.num_items") - 1)


class GiniIndex(OverListedItems, metrics.GiniIndex):
    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        return self.get_gini(_listed(lists), collected.get("data.num_items") - 1)


class ShannonEntropy(OverListedItems, metrics.ShannonEntropy):
    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        return self.get_entropy(_listed(lists))


class AveragePopularity(OverListedItems, metrics.AveragePopularity):
    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        return _mean_of_lists(lists, self.get_pop, collected.get("data.count_items"))


class TailPercentage(OverListedItems, metrics.TailPercentage):
    def measure(self, lists: np.ndarray, collected: DataStruct) -> float:
        return _mean_of_lists(lists, self.get_tail, collected.get("data.count_items"))


def _listed(lists: np.ndarray) -> np.ndarray:
    """[users, k] -> [1, places that hold an item]."""
    return lists[lists > 0][None]


def _mean_of_lists(lists: np.ndarray, value_of: Any, counts: dict[int, int]) -> float:
    """The mean, over users who have a list, of the mean value of its items."""
    lists = lists[lists.any(axis=1)]
    # RecBole's `value_of` loops in Python, so it sees each item once.
    items, places = np.unique(lists, return_inverse=True)
    values = value_of(items[None], counts)[0][places].reshape(lists.shape)
    return values.mean(axis=1, where=lists > 0).mean()
