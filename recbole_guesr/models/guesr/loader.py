"""GUESR's dataloader: packed batches, with the graph's views and negatives from buckets."""

from typing import Any

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.layer import EdgeHoldout
from recbole_guesr.loaders.batches import PackedBatches
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.packed import PackedDataLoader
from recbole_guesr.models.graph_contrast import first_buckets, forget_graphs, item_graph
from recbole_guesr.models.guesr.settings import GUESRSettings
from recbole_guesr.sequence.negatives import NegativePool
from recbole_guesr.settings.base import read_settings


def shared_buckets(dataset: RowDataset, settings: GUESRSettings) -> Buckets | None:
    """The one set of buckets, which the model moves and its loader draws from."""
    if Buckets not in dataset.derived:
        in_use = settings.cl_weight or settings.bucket_share
        dataset.derived[Buckets] = first_buckets(dataset, settings) if in_use else None
    return dataset.derived[Buckets]


class GUESRDataLoader(PackedDataLoader):
    def release(self) -> None:
        super().release()
        forget_graphs(self._dataset)

    def _make_batches(self) -> PackedBatches:
        settings: Any = read_settings(GUESRSettings, self.config)
        (items, offsets), n_items = self._dataset.histories(), self._dataset.item_num
        graph, buckets = item_graph(self._dataset, settings), shared_buckets(self._dataset, settings)
        pool = NegativePool(
            items, n_items, settings.n_negatives, settings.negative_power, settings.bucket_share
        )
        return PackedBatches(
            items,
            offsets,
            max_length=settings.MAX_ITEM_LIST_LENGTH,
            batch_size=settings.train_batch_size,
            pool=pool,
            exclude_seen=settings.mask_seen_negatives,
            lookahead=settings.lookahead_weight,
            holdout=EdgeHoldout(graph, settings.graph_neighbours) if settings.graph_neighbours else None,
            contrast=settings.contrast_sampler(graph, buckets) if settings.cl_weight else None,
            contrast_interval=settings.cl_interval,
            buckets=buckets,
        )
