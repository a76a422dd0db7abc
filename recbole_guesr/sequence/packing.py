"""Packing: many short sequences share each row of a [rows, width] block, so that no work goes on padding.

A run of one user's items in a row is a segment. `positions` counts from 0 within each segment, and is all
that a model needs to keep segments apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recbole_guesr.data.queries import concatenated_ranges
from recbole_guesr.sequence.scoring import block_rows

ITEMS_AHEAD, AHEAD_DECAY = 3, 0.7


def cut_rows(offsets: NDArray, users: NDArray, width: int) -> NDArray:
    """The targets of `users`, as indices into the flat histories. -> [rows, width], padded with 0.

    Every item but each history's first appears once. Histories are laid end to end and cut every `width`
    targets, so in another order a long one is cut at other places.
    """
    stream = concatenated_ranges(offsets[users] + 1, offsets[users + 1] - offsets[users] - 1)
    return np.pad(stream, (0, -len(stream) % width)).reshape(-1, width)


@dataclass(frozen=True)
class TargetRows:
    """Some rows of `cut_rows`, described. Each target's input is the item before it.

    Attributes:
        positions: the place of each cell in its segment, [rows, width].
        cells: the flat cells that hold a target, [targets].
        targets: their indices into the flat histories, [targets].
        users: their owners, [targets].
        depths: their places in the owner's whole history, [targets].
    """

    positions: NDArray
    cells: NDArray
    targets: NDArray
    users: NDArray
    depths: NDArray

    @classmethod
    def of(cls, rows: NDArray, offsets: NDArray) -> "TargetRows":
        columns = np.arange(rows.shape[1])
        opens = np.diff(rows, axis=1, prepend=-2) != 1
        positions = columns - np.maximum.accumulate(columns * opens, axis=1)
        cells = np.flatnonzero(rows)
        targets = rows.ravel()[cells]
        users = np.searchsorted(offsets, targets, side="right") - 1
        return cls(positions, cells, targets, users, targets - offsets[users])

    def weights_ahead(self, first: float) -> NDArray:
        """Row k weighs the target k places on, where that is the same user's k-th next. -> [ahead, targets].

        A query's own target weighs 1, the next `first`, and each further one less.
        """
        weights = [1, *(first * AHEAD_DECAY**k for k in range(ITEMS_AHEAD if first else 0))]
        follows = [
            (np.roll(self.users, -k) == self.users) & (np.roll(self.targets, -k) == self.targets + k)
            for k in range(len(weights))
        ]
        return (np.array(weights)[:, None] * follows).astype(np.float32)

    def spread(self, values: NDArray) -> NDArray:
        """Put a value for each target in its cell, and 0 elsewhere. [targets] -> [rows, width]."""
        block = np.zeros(self.positions.size, values.dtype)
        block[self.cells] = values
        return block.reshape(self.positions.shape)


def pack_padded(sequences: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Pack right-padded sequences whole. [n, length], [n] -> items, positions [rows, width], last cells [n].

    An empty sequence counts as one padding item.
    """
    lengths = lengths.clamp(min=1)
    width = int(lengths.max())
    starts = lengths.new_tensor(_next_fit(lengths.tolist(), width))
    sequence, position = (torch.arange(width, device=lengths.device) < lengths[:, None]).nonzero().T
    items, positions = sequences.new_zeros(2, (int(starts[-1]) // width + 1) * width)
    items[starts[sequence] + position] = sequences[sequence, position]
    positions[starts[sequence] + position] = position
    return items.view(-1, width), positions.view(-1, width), starts + lengths - 1


def _next_fit(lengths: list[int], width: int) -> list[int]:
    """The first flat cell of each sequence, opening a new row whenever the next one does not fit."""
    starts, cell = [], 0
    for length in lengths:
        if cell % width + length > width:
            cell += -cell % width
        starts.append(cell)
        cell += length
    return starts


def distances(width: int, device: torch.device) -> Tensor:
    """How many steps cell j of a row lies before cell i; negative if after. -> [width, width]."""
    columns = torch.arange(width, device=device)
    return columns[:, None] - columns


def prefix_mask(positions: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where cell j is in the prefix ending at cell i, else -inf. [rows, width] -> [rows, width, width]."""
    width = positions.shape[1]
    back = distances(width, positions.device)
    columns = torch.arange(width, device=positions.device)
    open_ended = torch.zeros(width, width, dtype=dtype, device=positions.device).masked_fill(
        back < 0, -torch.inf
    )
    return open_ended + open_ended.T[columns - positions]


@dataclass(frozen=True, eq=False)
class Segments:
    """Where each user's run of items lies in a packed block.

    Attributes:
        positions: the place of each cell in its segment, from 0, [rows, width].
        cells: the flat cells whose prefixes are asked for a prediction, [n].
        mask: 0 where cell i may see cell j, else -inf, to add to attention scores, [rows, width, width].
        dtype: the type of `mask`.
    """

    positions: Tensor
    cells: Tensor
    dtype: torch.dtype = torch.float32

    @cached_property
    def mask(self) -> Tensor:
        """To add to attention scores: 0 where cell i may see cell j, else -inf. [rows, width, width]."""
        return prefix_mask(self.positions, self.dtype)


def encode_padded(
    encode: Callable[[Tensor, Segments], Tensor], table: Tensor, sequences: Tensor, lengths: Tensor
) -> Tensor:
    """Pack right-padded sequences and `encode` them, in blocks. [n, length], [n] -> [interests, n, d]."""
    step, parts = block_rows(int(lengths.float().mean() + 1) * table.shape[1], table.device), []
    for block in zip(sequences.split(step), lengths.split(step), strict=True):
        items, positions, cells = pack_padded(*block)
        parts.append(encode(functional.embedding(items, table), Segments(positions, cells, table.dtype)))
    return torch.cat(parts, dim=1)
