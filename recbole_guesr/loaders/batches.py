"""The steps of packed training: histories end to end, shared negatives, and graph views."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.contrast import ContrastSampler
from recbole_guesr.graph.layer import EdgeHoldout
from recbole_guesr.graph.sums import gathered
from recbole_guesr.sequence.negatives import NegativePool, run_length, seen_in_pools
from recbole_guesr.sequence.packing import TargetRows, cut_rows


@dataclass(frozen=True, eq=False)
class PackedBatch:
    """One step of n targets.

    Attributes:
        touched: each item that the step names, once, [items].
        slots: the inputs, then the targets, then the pools of negatives, as indices into `touched`.
        positions, cells: as in `Segments`. Each target's input is in one of `cells`.
        users: the targets' owners, [n].
        rows_after: how many training rows follow each target in its history, [n].
        weights, corrections, excluded: as in `sequence.losses`.
        edge_weights: for a graph layer, those of `touched` less the step's own pairs, [items, neighbours].
        views, view_negatives: for the contrastive loss, a draw of its `ContrastSampler`.
    """

    touched: Tensor
    slots: Tensor
    positions: Tensor
    cells: Tensor
    users: Tensor
    rows_after: Tensor
    weights: Tensor
    corrections: Tensor
    excluded: Tensor
    edge_weights: Tensor | None = None
    views: Tensor | None = None
    view_negatives: Tensor | None = None

    def to(self, device: torch.device) -> "PackedBatch":
        held = {name: each for name, each in vars(self).items() if each is not None}
        return PackedBatch(
            **{name: each.to(device, non_blocking=device.type == "cuda") for name, each in held.items()}
        )

    def split(self, touched: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        """Vectors [items, d] -> inputs [rows, width, d], targets [n, d] and pools [pools * size, d]."""
        sizes = [self.positions.numel(), len(self.cells), self.corrections.numel()]
        inputs, targets, pools = gathered(touched, self.slots.split(sizes), dtype)
        return inputs.unflatten(0, self.positions.shape), targets, pools

    def __getitem__(self, field: str) -> NoReturn:
        raise UserError(
            f"The model reads the field {field} of a training batch, and a packed batch has none. Override "
            "packed_states, and call super().calculate_loss for the loss; or leave out the one-pass variant."
        )


class PackedBatches:
    """Builds each training step from the flat histories."""

    def __init__(
        self,
        items: NDArray,
        offsets: NDArray,
        *,
        max_length: int,
        batch_size: int,
        pool: NegativePool,
        exclude_seen: bool,
        lookahead: float,
        buckets: Buckets | None = None,
        holdout: EdgeHoldout | None = None,
        contrast: ContrastSampler | None = None,
        contrast_interval: int = 1,
    ) -> None:
        self.items, self.offsets, self.lookahead, self.buckets = items, offsets, lookahead, buckets
        self.pool, self.exclude_seen, self.holdout, self.contrast = pool, exclude_seen, holdout, contrast
        self.contrast_interval = contrast_interval
        per_user = (np.diff(offsets) - 1).clip(min=0)
        self.n_targets = int(per_user.sum())
        self.width = min(max_length, max(int(per_user.max()), batch_size))
        self.rows_per_step = max(1, batch_size // self.width)

    def __len__(self) -> int:
        """Steps in an epoch. Workers divide each step among them, and each needs a row of it."""
        rows = -(-self.n_targets // self.width)
        if rows < workers.count():
            raise UserError(f"{self.n_targets} targets are too few to train on {workers.count()} workers.")
        return min(-(-rows // self.rows_per_step), rows // workers.count())

    def epoch(self, rng: np.random.Generator, parts: int = 1) -> Iterator[list[PackedBatch]]:
        """Steps that hold every target once, over all workers, each as up to `parts` batches.

        Each batch has its own negatives, and weighs its share of the step. The first has the views,
        in one step of every `contrast_interval`.
        """
        self.pool.shuffle(rng, np.append(0, self.buckets.current.numpy()) if self.buckets else None)
        rows = cut_rows(self.offsets, self._users_by_bucket(rng), self.width)
        own = np.array_split(rng.permutation(len(rows)), workers.count())[workers.rank()]
        if workers.rank():
            rng = rng.spawn(workers.rank())[-1]
        for index, step in enumerate(np.array_split(own, len(self))):
            shares = np.array_split(np.sort(step), min(parts, len(step)))
            described = [TargetRows.of(rows[share], self.offsets) for share in shares]
            total = sum(len(each.targets) for each in described)
            viewed = described[0] if index % self.contrast_interval == 0 else None
            yield [self._batch(each, rng, total, with_views=each is viewed) for each in described]

    def _users_by_bucket(self, rng: np.random.Generator) -> NDArray:
        """In random order within the bucket of a random item of theirs, so that a pool serves few buckets."""
        users = rng.permutation(np.flatnonzero(np.diff(self.offsets) > 1))
        typical = self.items[rng.integers(self.offsets[users], self.offsets[users + 1])]
        return users[self.pool.buckets[typical].argsort(kind="stable")]

    def _batch(self, rows: TargetRows, rng: np.random.Generator, total: int, with_views: bool) -> PackedBatch:
        before, targets = self.items[rows.targets - 1], self.items[rows.targets]
        pools, corrections = self.pool.sample(rng, before)
        inputs = rows.spread(before)
        slots, touched = pd.factorize(np.concatenate([inputs.ravel(), targets, pools.ravel()]))
        batch = {
            "touched": touched,
            "slots": slots,
            "positions": rows.positions,
            "cells": rows.cells,
            "users": rows.users,
            "rows_after": self.offsets[rows.users + 1] - 1 - rows.targets,
            "weights": rows.weights_ahead(self.lookahead) * (len(targets) / total),
            "corrections": corrections,
            "excluded": self._excluded(rows, pools),
        }
        if self.holdout:
            batch["edge_weights"] = self.holdout.weights_without(
                touched, self.items, rows.targets, rows.depths
            )
        if self.contrast and with_views:
            batch["views"], batch["view_negatives"] = self.contrast.sample(rng)
        return PackedBatch(**{name: torch.from_numpy(array) for name, array in batch.items()})

    def _excluded(self, rows: TargetRows, pools: NDArray) -> NDArray:
        """Which items of its pool are no negatives for each target."""
        reaches = rows.depths if self.exclude_seen else np.zeros_like(rows.depths)
        n, n_items = len(rows.targets), len(self.pool.inclusion)
        edges = (np.arange(len(pools) + 1) * run_length(n, len(pools))).clip(max=n)
        return seen_in_pools(self.items, rows.targets, reaches, pools, edges, n_items)
