"""Weighted sums of an embedding table's rows, which is all that a graph convolution does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recbole_guesr.compiled import kernel, memory_of
from recbole_guesr.compiled.by_hand import Steps, by_hand, matrices
from recbole_guesr.compiled.lanes import LANES, add_to, load
from recbole_guesr.graph.lazy_table import LazyTable

Table = Tensor | LazyTable


def rows_of(table: Table, rows: Tensor) -> Tensor:
    """`table[rows]`. [items, d], [...] -> [..., d]."""
    if isinstance(table, Tensor):
        return functional.embedding(rows, table)
    return table.sums(rows.reshape(-1, 1), torch.ones(rows.numel(), 1)).unflatten(0, rows.shape)


def weighted_sums(table: Table, members: Tensor, shares: Tensor) -> Tensor:
    """Each line's sum of `shares` times the rows of its `members`. [items, d], [n, m], [n, m] -> [n, d]."""
    if isinstance(table, LazyTable):
        if shares.requires_grad:
            return shares[:, None].bmm(rows_of(table, members)).squeeze(1)
        return table.sums(members, shares)
    if not table.is_cpu or table.dtype != torch.float32:
        return functional.embedding_bag(members, table, mode="sum", per_sample_weights=shares)
    sums = functional.embedding_bag(members, table.detach(), mode="sum", per_sample_weights=shares)
    return _TableGradient.apply(sums, table, members, shares)


def gathered(table: Tensor, lists: Sequence[Tensor], dtype: torch.dtype) -> tuple[Tensor, ...]:
    """`table[rows].to(dtype)` for each of two or more `lists` of rows. [items, d], [n] -> [n, d]."""
    if table.is_cpu and table.dtype == torch.float32:
        return _gathered(table, lists, dtype)
    return tuple(table.index_select(0, rows).to(dtype) for rows in lists)


@by_hand
def _gathered(table: Tensor, lists: Sequence[Tensor], dtype: torch.dtype) -> Steps:
    """The copies are made in the narrow type, and their gradients are added up in the table's."""
    narrow = table.to(dtype)
    grads = yield tuple(narrow.index_select(0, rows) for rows in lists)
    table_grad = table.new_zeros(table.shape)
    for rows, grad in zip(lists, grads, strict=True):
        _scatter(*matrices(table_grad, grad, rows[:, None]), np.ones((len(rows), 1), np.float32))
    yield (table_grad,)


class _TableGradient(torch.autograd.Function):
    """Passes the sums on, and gives the table its gradient. torch's own first sorts every member."""

    @staticmethod
    def forward(ctx: Any, sums: Tensor, table: Tensor, members: Tensor, shares: Tensor) -> Tensor:
        ctx.save_for_backward(members, shares)
        ctx.table_shape = table.shape
        return sums

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        table_grad = grads[0].new_zeros(ctx.table_shape)
        _scatter(*(memory_of(each.contiguous()) for each in (table_grad, grads[0], *ctx.saved_tensors)))
        return grads[0], table_grad, None, None


@kernel
def _scatter(table: NDArray, values: NDArray, members: NDArray, shares: NDArray) -> None:
    for line in range(len(members)):
        for place in range(members.shape[1]):
            row, share = members[line, place], shares[line, place]
            if share:
                for at in range(0, table.shape[1], LANES):
                    add_to(table, row, at, load(values, line, at) * share)
