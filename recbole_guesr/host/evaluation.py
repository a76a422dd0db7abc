"""Patches to how RecBole collects rankings and shows progress."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import recbole.trainer.trainer
import torch
from recbole.evaluator import Collector
from recbole.evaluator.collector import DataStruct
from recbole.trainer import Trainer
from recbole.utils import case_study
from torch import Tensor
from tqdm import tqdm

from recbole_guesr.host.layers import is_stock
from recbole_guesr.host.patching import wrap
from recbole_guesr.ranking import MAX_SCREENED, hit_table

Original = Callable[..., Any]


def install() -> None:
    wrap(Trainer, "_full_sort_batch_eval", _lists_if_enough)
    wrap(Collector, "eval_batch_collect", _collect_hits)
    wrap(Collector, "get_data_struct", _join_blocks)
    wrap(case_study, "full_sort_scores", _scores_under_protocol)
    recbole.trainer.trainer.tqdm = partial(tqdm, leave=False, disable=None)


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


def _collect_hits(
    original: Original, collector: Collector, scores: Tensor, interaction: Any, rows: Tensor, items: Tensor
) -> None:
    """RecBole counts a hidden item as a hit when too few others remain, and fails if k exceeds the items."""
    if is_stock(collector.config) or not collector.register.need("rec.topk"):
        original(collector, scores, interaction, rows, items)
        return
    # One growing buffer. Small tensors kept between large blocks of scores fragment the heap by gigabytes.
    hits = hit_table(scores, rows, items, max(collector.topk))
    vars(collector).setdefault("hit_bytes", bytearray()).extend(hits.cpu().numpy().tobytes())
    with mock.patch.object(collector.register, "rec.topk", False):
        original(collector, scores, interaction, rows, items)


def _join_blocks(original: Original, collector: Collector) -> DataStruct:
    if hits := vars(collector).pop("hit_bytes", None):
        table = torch.frombuffer(hits, dtype=torch.int32).view(-1, max(collector.topk) + 1)
        collector.data_struct.set("rec.topk", table)
    # RecBole calls .cpu() on every entry, and those behind ItemCoverage and its like are not tensors.
    entries = collector.data_struct._data_dict
    counts = {key: entries.pop(key) for key in list(entries) if not isinstance(entries[key], Tensor)}
    collected = original(collector)
    entries.update(counts)
    collected._data_dict.update(counts)
    return collected


def _scores_under_protocol(
    original: Original, uid_series: Sequence[int], model: Any, test_data: Any, device: Any = None
) -> Tensor:
    """RecBole's case study hides seen items from general models only."""
    if is_stock(test_data.config):
        return original(uid_series, model, test_data, device)
    users = np.asarray(uid_series)
    # Told that a loader is sequential, RecBole looks each user up among its rows and hides nothing.
    queries = SimpleNamespace(dataset=test_data.dataset.queries(np.unique(users)), is_sequential=True)
    scores = original(users, model, queries, device)
    if test_data.config["exclude_seen"]:
        scores[test_data.seen[users].nonzero()] = -torch.inf
    return scores
