"""Patches to how RecBole collects rankings and shows progress."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import recbole.evaluator.collector
import recbole.trainer.trainer
import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.utils import case_study
from torch import Tensor
from tqdm import tqdm

from recbole_guesr.errors import UserError
from recbole_guesr.host.collector import Collector
from recbole_guesr.host.contract import is_stock
from recbole_guesr.host.patching import replace, substitute, wrap

Original = Callable[..., Any]


def install() -> None:
    replace(recbole.evaluator.collector, "Collector", Collector)
    wrap(case_study, "full_sort_scores", _scores_under_protocol)
    substitute(recbole.trainer.trainer, "tqdm", partial(tqdm, leave=False, disable=None))


def _scores_under_protocol(
    original: Original, uid_series: Sequence[int], model: Any, test_data: Any, device: Any = None
) -> Tensor:
    """RecBole's case study hides seen items from general models only, and fails on most loaders."""
    if is_stock(test_data.config):
        if not isinstance(test_data, FullSortEvalDataLoader):
            raise UserError(
                f"A {type(test_data).__name__} cannot rank every item under protocol=recbole. "
                "Give the validation or the test loader, with mode full in eval_args."
            )
        return original(uid_series, model, test_data, device)
    users, dataset = np.asarray(uid_series), test_data.dataset
    # Told that a loader is sequential, RecBole looks each user up among its rows and hides nothing.
    queries = SimpleNamespace(dataset=dataset.queries(np.unique(users)), is_sequential=True)
    scores = original(users, model, queries, device)
    scores[:, ~dataset.known_items()] = -torch.inf
    if test_data.config["exclude_seen"]:
        scores[dataset.pairs(dataset.inputs)[users].nonzero()] = -torch.inf
    return scores
