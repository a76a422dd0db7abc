"""The RecBole dataloader of packed training."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from recbole.config import Config
from recbole.data.dataloader.abstract_dataloader import AbstractDataLoader

from recbole_guesr import workers
from recbole_guesr.loaders.batches import PackedBatch, PackedBatches
from recbole_guesr.sequence.negatives import NegativePool
from recbole_guesr.settings.base import Positive, Settings, Share, Weight, read_settings

PoolSize = Annotated[int, Field(ge=1, le=16_384)]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]


class PackedSettings(Settings):
    """These are the settings of every model that trains on packed batches."""

    loss_type: Literal["CE"] = "CE"
    """The loss is a sampled softmax with the log-Q correction."""
    n_negatives: PoolSize = 512
    """The number of items in a pool of negatives, which many of a step's targets share."""
    negative_power: Share = 0.5
    """Negatives are drawn by this power of their popularity, so 0 draws all items alike."""
    mask_seen_negatives: bool = True
    """Whether a user's earlier items are kept out of their negatives, where `exclude_seen` hides them."""
    lookahead_weight: Weight = 0.0
    """The weight of the items after a target, as further right answers."""
    train_batch_size: BatchSize = 2_048
    """The number of targets in a step."""
    precision: Literal["auto", "bfloat16", "float32"] = "float32"
    """The number type of training's matrix products. `auto` is bfloat16 where the hardware computes in it."""
    learning_rate: Positive = 0.003
    """The optimiser's learning rate."""
    train_neg_sample_args: Any = None
    """Leave this unset: the loader draws the negatives, in RecBole's place."""


class PackedDataLoader(AbstractDataLoader):
    """An epoch's randomness depends on `seed` and `epoch` alone. Each pass adds one to `epoch`."""

    def __init__(self, config: Config, dataset: Any, sampler: Any, shuffle: bool = True) -> None:
        self.epoch = 0
        # RecBole would list an index for each of `sample_size` rows, which this loader has no use for.
        self.sample_size = 1
        super().__init__(config, dataset, sampler, shuffle=shuffle)
        self.sample_size = self.batches.n_targets

    @cached_property
    def batches(self) -> PackedBatches:
        return self._make_batches()

    def release(self) -> None:
        """Free what only an epoch needs. Another epoch would build it again."""
        self.__dict__.pop("batches", None)

    def _make_batches(self) -> PackedBatches:
        settings = read_settings(PackedSettings, self.config)
        items, offsets = self._dataset.histories()
        return PackedBatches(
            items,
            offsets,
            max_length=self.config["MAX_ITEM_LIST_LENGTH"],
            batch_size=settings.train_batch_size,
            pool=NegativePool(items, self._dataset.item_num, settings.n_negatives, settings.negative_power),
            exclude_seen=settings.mask_seen_negatives and bool(self.config["exclude_seen"]),
            lookahead=settings.lookahead_weight,
        )

    def _init_batch_size_and_step(self) -> None:
        self.step = self.batches.width * self.batches.rows_per_step
        self.set_batch_size(self.step)

    def state_dict(self) -> dict[str, Any]:
        """What one epoch hands to the next."""
        return {"buckets": self.batches.buckets and self.batches.buckets.current}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.batches.buckets:
            self.batches.buckets.current = state["buckets"]

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[PackedBatch]:
        return (batch for (batch,) in self.steps(1))

    def steps(self, parts: int) -> Iterator[list[PackedBatch]]:
        """An epoch, each step as up to `parts` batches whose losses add up to the step's."""
        rng = np.random.default_rng([self.config["seed"], self.epoch if self.shuffle else 0])
        self.epoch += 1
        if buckets := self.batches.buckets:
            # Equal weights could still round to other buckets on other hardware.
            buckets.current = workers.from_first(buckets.current)
        steps = self.batches.epoch(rng, parts)
        alone = torch.get_num_threads() == 1 and self.config["device"].type == "cpu"
        return steps if alone else _ahead(steps)


def _ahead(steps: Iterator[list[PackedBatch]]) -> Iterator[list[PackedBatch]]:
    """Build each step in another thread while the one before it trains."""
    with ThreadPoolExecutor(1) as builder:
        coming: Future[list[PackedBatch]] = builder.submit(next, steps, [])
        while step := coming.result():
            coming = builder.submit(next, steps, [])
            yield step
