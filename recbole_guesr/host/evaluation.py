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
from recbole.trainer import Trainer
from recbole.utils import case_study
from torch import Tensor
from tqdm import tqdm

from recbole_guesr.errors import UserError
from recbole_guesr.host.collector import Collector
from recbole_guesr.host.layers import is_stock
from recbole_guesr.host.patching import replace, substitute, wrap
from recbole_guesr.ranking import MAX_SCREENED

Original = Callable[..., Any]


def install() -> None:
    wrap(Trainer, "_full_sort_batch_eval", _lists_if_enough)
    replace(recbole.evaluator.collector, "Collector", Collector)
    wrap(case_study, "full_sort_scores", _scores_under_protocol)
    substitute(recbole.trainer.trainer, "tqdm", partial(tqdm, leave=False, disable=None))


def _lists_if_enough(original: Original, trainer: Trainer, batch: Any) -> Any:
    """Most metrics need only top-k lists. A model's `best_items` may find those faster than every score."""
    interaction, hidden, *relevant = batch
    needs, k = trainer.eval_collector.register.need, max(trainer.config["topk"])
    if (
        getattr(trainer.model, "finds_best_items", False)
        and trainer.device.type == "cpu"
        and k <= MAX_SCREENED
        and not (is_stock(trainer.config) or isinstance(hidden, Tensor))
        and not any(map(needs, ("rec.items", "rec.meanrank", "rec.score")))
    ):
        hidden = hidden or (torch.empty(0, dtype=torch.int64),) * 2
        return interaction, trainer.model.best_items(interaction, hidden, k), *relevant
    return original(trainer, batch)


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
    if test_data.config["exclude_seen"]:
        scores[dataset.pairs(dataset.inputs)[users].nonzero()] = -torch.inf
    return scores
