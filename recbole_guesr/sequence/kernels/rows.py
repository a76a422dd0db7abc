"""Rows of a float32 table in a cheaper type, with their gradients summed in float32."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr.compiled import kernel
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import LANES, add_to, load


def rows_as(table: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
    """`table[rows].to(dtype)`. [items, d], [n] -> [n, d]."""
    return _rows_as(table, rows, dtype) if table.is_cpu else table.index_select(0, rows).to(dtype)


@by_hand
def _rows_as(table: Tensor, rows: Tensor, dtype: torch.dtype) -> Steps:
    grad = yield table.to(dtype).index_select(0, rows)
    sums = torch.zeros(table.shape)
    _add_rows(*matrices(sums, grad), rows.numpy())
    yield (sums,)


@kernel
def _add_rows(table: NDArray, values: NDArray, rows: NDArray) -> None:
    for line in range(len(rows)):
        for at in range(0, table.shape[1], LANES):
            add_to(table, rows[line], at, load(values, line, at))
