"""A finished run's test result, user by user and target by target."""

from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.evaluator.base_metric import TopkMetric
from recbole.evaluator.collector import DataStruct
from recbole.utils import EvaluatorType

from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.metrics.ratings import PerUserMetric
from recbole_guesr.ranking import hit_table, top_k
from recbole_guesr.training.run import Run


def by_user(run: Run) -> pd.DataFrame:
    """A row for each tested user, under the user's own id, and a column for each metric that has one.

    A column's mean is the reported metric; for RMSE, its square. Metrics of the whole
    catalogue, such as ItemCoverage, have no column.
    """
    loader, evaluator = run.loaders[2], run.trainer.evaluator
    users = _collected_users(loader)
    if _ranks(run):
        columns = _ranking_columns(evaluator.metric_class, evaluator.collected)
        table = pd.DataFrame(columns, index=users).groupby(level=0).mean()
    else:
        table = _rating_columns(evaluator.metric_class, evaluator.collected, users)
    return table.set_axis(loader.dataset.id2token(loader.dataset.uid_field, table.index.to_numpy()))


def by_target(run: Run) -> pd.DataFrame:
    """Each test target's `popularity`, in the training rows, and its `outcome`.

    Under `future` the validation rows count too. The outcome is 1 for a hit in the shortest top-k list and 0
    for a miss, or a rating's absolute error.
    """
    train, test = run.loaders[0].dataset, run.loaders[2].dataset
    if _ranks(run):
        items, outcomes = _target_hits(run)
    else:
        items, outcomes = (
            test.inter_feat[test.iid_field].numpy(),
            abs(_errors(run.trainer.evaluator.collected)),
        )
    trained = train.inter_feat
    if isinstance(train, RowDataset):
        trained = (test if run.trainer.config["protocol"] == "future" else train).inputs
    popularity = np.bincount(trained[train.iid_field].numpy(), minlength=train.item_num)
    return pd.DataFrame({"popularity": popularity[items], "outcome": outcomes})


def _ranks(run: Run) -> bool:
    return run.trainer.config["eval_type"] == EvaluatorType.RANKING


def _collected_users(loader: Any) -> np.ndarray:
    """The user of each row that RecBole's collector gathered from this loader."""
    if isinstance(loader, RankingDataLoader):
        return loader.users
    if hasattr(loader, "uid_list"):  # RecBole's loaders have it only where they batch by user
        return np.asarray(loader.uid_list)
    return loader.dataset.inter_feat[loader.dataset.uid_field].numpy()


def _ranking_columns(metrics: dict[str, Any], collected: DataStruct) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for name, metric in metrics.items():
        if isinstance(metric, TopkMetric):
            # Some metrics take the hits alone, and some the number of targets too.
            needed = len(signature(metric.metric_info).parameters)
            values = metric.metric_info(*metric.used_info(collected)[:needed])
            columns |= {f"{name}@{k}": values[:, k - 1] for k in metric.topk}
    return columns


def _rating_columns(metrics: dict[str, Any], collected: DataStruct, users: np.ndarray) -> pd.DataFrame:
    errors = _errors(collected)
    groups = pd.DataFrame({"mae": abs(errors), "rmse": errors**2}).groupby(users)
    # MAE and RMSE weigh rows, not users, so a user's part is a sum over the average number of rows.
    table = groups.sum().filter(items=metrics) * groups.ngroups / len(users)
    per_user = [metric for metric in metrics.values() if isinstance(metric, PerUserMetric)]
    rows = {user: _measure(per_user, collected, index) for user, index in groups.indices.items()}
    return table.join(pd.DataFrame.from_dict(rows, orient="index"))


def _measure(metrics: list[PerUserMetric], collected: DataStruct, index: np.ndarray) -> dict[str, float]:
    result: dict[str, float] = {}
    for metric in metrics:
        part = DataStruct()
        for key in metric.metric_need:
            part.set(key, collected.get(key)[index])
        result |= metric.calculate_metric(part)
    return result


def _errors(collected: DataStruct) -> np.ndarray:
    return (collected.get("rec.score").flatten() - collected.get("data.label").flatten()).double().numpy()


@torch.no_grad()
def _target_hits(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """RecBole's collector keeps the places of hits but not their items, so this ranks once more."""
    trainer, loader, k = run.trainer, run.loaders[2], min(run.trainer.config["topk"])
    full = isinstance(loader, FullSortEvalDataLoader)
    score = trainer._full_sort_batch_eval if full else trainer._neg_sample_batch_eval
    targets, hits = [], []
    for batch in loader:
        _, scores, rows, items = score(batch)
        listed = top_k(scores, k)[1].cpu()
        is_hit = hit_table(scores, rows, items, k)[:, : listed.shape[1]].bool().cpu()
        targets.append(items.cpu())
        hits.append(((listed[rows] == targets[-1][:, None]) & is_hit[rows]).any(1))
    return torch.cat(targets).numpy(), torch.cat(hits).double().numpy()
