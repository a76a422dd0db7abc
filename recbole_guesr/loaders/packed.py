"""GUESR's training loader: packed sequences, shared negatives, graph views and bucket negatives."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from recbole.config import Config
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader
from recbole.data.interaction import Interaction

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.contrast import ContrastSampler
from recbole_guesr.graph.layer import EdgeHoldout
from recbole_guesr.sequence.negatives import NegativePool, seen_in_pool
from recbole_guesr.sequence.packing import TargetRows, cut_rows


class PackedBatches:
    """Builds the arrays of each training step from the flat histories.

    A batch names each item it touches once, in `touched`. Inputs, targets and pools are indices into that.
    """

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
    ) -> None:
        self.items, self.offsets, self.lookahead, self.buckets = items, offsets, lookahead, buckets
        self.pool, self.exclude_seen, self.holdout, self.contrast = pool, exclude_seen, holdout, contrast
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

    def epoch(self, rng: np.random.Generator) -> Iterator[dict[str, NDArray]]:
        """Batches that hold every target once, over all workers. Each worker has its own negatives."""
        self.pool.shuffle(rng, np.append(0, self.buckets.current.numpy()) if self.buckets else None)
        rows = cut_rows(self.offsets, self._users_by_bucket(rng), self.width)
        own = np.array_split(rng.permutation(len(rows)), workers.count())[workers.rank()]
        if workers.rank():
            rng = rng.spawn(workers.rank())[-1]
        for step in np.array_split(own, len(self)):
            yield self._batch(TargetRows.of(rows[np.sort(step)], self.offsets), rng)

    def _users_by_bucket(self, rng: np.random.Generator) -> NDArray:
        """In random order within the bucket of a random item of theirs, so that a pool serves few buckets."""
        users = rng.permutation(np.flatnonzero(np.diff(self.offsets) > 1))
        typical = self.items[rng.integers(self.offsets[users], self.offsets[users + 1])]
        return users[self.pool.buckets[typical].argsort(kind="stable")]

    def _batch(self, rows: TargetRows, rng: np.random.Generator) -> dict[str, NDArray]:
        before, targets = self.items[rows.targets - 1], self.items[rows.targets]
        runs = np.array_split(before, self.pool.count_for(len(targets)))
        pools, corrections = map(np.stack, zip(*(self.pool.sample(rng, run) for run in runs), strict=True))
        inputs = rows.spread(before)
        slots, touched = pd.factorize(np.concatenate([inputs.ravel(), targets, *pools]))
        batch = {
            "touched": touched,
            "slots": slots,
            "positions": rows.positions,
            "cells": rows.cells,
            "users": rows.users,
            "rows_after": self.offsets[rows.users + 1] - 1 - rows.targets,
            "weights": rows.weights_ahead(self.lookahead),
            "corrections": corrections,
            "excluded": np.concatenate(list(self._excluded(rows, pools))),
        }
        if self.holdout:
            batch["edge_weights"] = self.holdout.weights_without(
                touched, self.items, rows.targets, rows.depths
            )
        if self.contrast:
            batch["views"], batch["view_negatives"] = self.contrast.sample(rng)
        return batch

    def _excluded(self, rows: TargetRows, pools: NDArray) -> Iterator[NDArray]:
        """For each pool's run of targets, the items that are no negatives. -> [targets, pool]."""
        runs = (np.array_split(column, len(pools)) for column in (rows.targets, rows.depths))
        for targets, depths, pool in zip(*runs, pools, strict=True):
            if self.exclude_seen:
                yield seen_in_pool(self.items, targets, depths, pool)
            else:
                yield self.items[targets, None].astype(np.int32) == pool.astype(np.int32)


class PackedDataLoader(AbstractDataLoader):
    """A RecBole training loader over `PackedBatches`, which a subclass supplies.

    An epoch's randomness depends on `seed` and `epoch` alone. Each pass adds one to `epoch`.
    """

    def __init__(self, config: Config, dataset: Any, sampler: Any, shuffle: bool = True) -> None:
        self.epoch = 0
        # RecBole would list an index for each of `sample_size` rows, which this loader has no use for.
        self.sample_size = 1
        super().__init__(config, dataset, sampler, shuffle=shuffle)
        self.sample_size = self.batches.n_targets

    def _make_batches(self) -> PackedBatches:
        raise NotImplementedError

    def _init_batch_size_and_step(self) -> None:
        self.batches = self._make_batches()
        self.step = self.batches.width * self.batches.rows_per_step
        self.set_batch_size(self.step)

    @property
    def buckets(self) -> Buckets | None:
        """The buckets behind both kinds of negatives, for the trainer to refresh."""
        return self.batches.buckets

    def state_dict(self) -> dict[str, Any]:
        """What one epoch hands to the next."""
        return {"buckets": self.buckets and self.buckets.current}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.buckets:
            self.buckets.current = state["buckets"]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Interaction]:
        rng = np.random.default_rng([self.config["seed"], self.epoch if self.shuffle else 0])
        self.epoch += 1
        if self.buckets:
            # Equal weights could still round to other buckets on other hardware.
            self.buckets.current = workers.from_first(self.buckets.current)
        for arrays in self.batches.epoch(rng):
            yield Interaction({name: torch.from_numpy(array) for name, array in arrays.items()})
