"""Adapt RecBole to numpy 2, pandas 3 and current scipy."""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.utils import FeatureType
from scipy.sparse import dok_matrix

from recbole_guesr.host.patching import wrap


def install() -> None:
    _restore_numpy_aliases()
    _stop_anomaly_detection()
    wrap(Dataset, "_fill_nan", _fill_by_assignment)
    wrap(Dataset, "_data_processing", _with_old_agg)
    wrap(SequentialDataset, "_benchmark_presets", _with_old_agg)
    dok_matrix._update = _update_entries
    # RecBole's trainer builds a torch.cuda.amp.GradScaler every epoch.
    warnings.filterwarnings("ignore", message=r".*torch\.cuda\.amp", module=r"recbole\.")
    # pandas 3 hands out read-only columns. RecBole turns them into tensors and drops the table.
    warnings.filterwarnings("ignore", message="The given NumPy array is not writable", module=r"recbole\.")


def _restore_numpy_aliases() -> None:
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_, bool8=np.bool_)
    # Each new Config sets np.float and its like, but one loaded from a checkpoint does not.
    Config.compatibility_settings(None)


def _stop_anomaly_detection() -> None:
    """Importing any of RecBole's sequential models turns this debugging aid on, which slows all training."""
    import_module("recbole.model.sequential_recommender")
    torch.autograd.set_detect_anomaly(False)


def _fill_by_assignment(original: Callable[..., None], dataset: Dataset) -> None:
    """RecBole fills a column in place, which pandas 3 applies to a copy."""
    for name in dataset.feat_name_list:
        table = getattr(dataset, name)
        for field in table:
            if dataset.field2type[field] == FeatureType.TOKEN:
                table[field] = table[field].fillna(0).astype(np.int64)
            elif dataset.field2type[field] == FeatureType.FLOAT:
                table[field] = table[field].fillna(table[field].mean())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        original(dataset)


def _with_old_agg(original: Callable[..., None], dataset: Dataset) -> None:
    """RecBole expects `agg(len)` to measure each cell and `agg(np.concatenate)` to join them."""

    def agg(column: pd.Series, function: Callable[..., Any]) -> Any:
        return column.map(len) if function is len else function(column.tolist())

    with mock.patch.object(pd.Series, "agg", agg):
        original(dataset)


def _update_entries(matrix: dok_matrix, entries: dict[tuple[int, int], float]) -> None:
    matrix._dict.update(entries)
