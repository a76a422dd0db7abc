"""Adapt RecBole to numpy 2, pandas 3 and current scipy."""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset, SequentialDataset
from recbole.utils import FeatureType

from recbole_guesr.host.patching import during, wrap

# What torch and pandas say about RecBole's code, which a user can do nothing about.
_NOISE = (
    (FutureWarning, ""),
    (DeprecationWarning, ""),
    (UserWarning, r"torch\.sparse\.SparseTensor|Creating a tensor from a list"),
    # pandas 3 hands out read-only columns. RecBole turns them into tensors and drops the table.
    (UserWarning, "The given NumPy array is not writable"),
    (pd.errors.ChainedAssignmentError, ""),
)


def install() -> None:
    _restore_numpy_aliases()
    _stop_anomaly_detection()
    wrap(Dataset, "_fill_nan", _fill_by_assignment)
    wrap(Dataset, "_data_processing", _with_old_agg)
    wrap(SequentialDataset, "_benchmark_presets", _with_old_agg)
    for category, message in _NOISE:
        warnings.filterwarnings("ignore", message, category, module=r"recbole\.")
    warnings.filterwarnings("ignore", "pkg_resources is deprecated", module=r"ray\.")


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
    original(dataset)


def _with_old_agg(original: Callable[..., None], dataset: Dataset) -> None:
    """RecBole expects `agg(len)` to measure each cell and `agg(np.concatenate)` to join them."""

    def agg(column: pd.Series, function: Callable[..., Any]) -> Any:
        return column.map(len) if function is len else function(column.tolist())

    with during(pd.Series, "agg", agg):
        original(dataset)
