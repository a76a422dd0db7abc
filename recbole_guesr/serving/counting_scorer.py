"""The rules that only count, by name. A file's rows are all that they need."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.interactions import Interactions
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import baselines
from recbole_guesr.serving.model_file import ModelFile
from recbole_guesr.serving.overlap import Overlap, with_items_below
from recbole_guesr.settings.base import read_settings

Rule = Callable[[Queries], np.ndarray]
"""Gives each query's score for every item."""


def make_rule(name: str, rows: Interactions, n_items: int, settings: Mapping[str, Any]) -> Rule:
    """Count `rows` for the model of this name. `n_items` leaves out the padding."""
    if name == "PCTM":
        return baselines.PCTM(rows, n_items, read_settings(baselines.PCTMSettings, settings)).scores
    if name == "OwnItems":
        return baselines.OwnItems(rows, n_items).scores
    popularity = {"RecentPop": baselines.recent_popularity, "Pop": _share_of_the_most}[name](rows, n_items)
    return lambda queries: np.tile(popularity, (len(queries), 1))


def _share_of_the_most(rows: Interactions, n_items: int) -> np.ndarray:
    counts = np.bincount(rows.items, minlength=n_items + 1)
    return counts / counts.max()


class CountingScorer(Overlap):
    def __init__(self, file: ModelFile) -> None:
        super().__init__(file)
        self.rule = make_rule(
            file.settings["model"], file.rows()[file.trained], file.n_with_rows, file.settings
        )

    def scores(self, queries: Queries) -> Tensor:
        """-> [n, items]."""
        known = with_items_below(queries, self.file.n_with_rows + 1)
        return self.as_base(torch.from_numpy(self.rule(known)).float())
