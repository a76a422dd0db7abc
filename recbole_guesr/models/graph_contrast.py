"""What GUESR and the enhanced models share: the item graph and the first buckets."""

from logging import getLogger

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.girg import ItemGraph
from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.loaders.datasets import RowDataset


def item_graph(dataset: RowDataset, settings: ContrastSettings) -> ItemGraph:
    """The GIRG of the dataset's training rows, built once."""
    key = (ItemGraph, settings.graph_window, settings.graph_threshold, settings.graph_weighted)
    if key not in dataset.derived:
        dataset.derived[key] = settings.graph(*dataset.histories(), dataset.item_num)
    return dataset.derived[key]


def forget_graphs(dataset: RowDataset) -> None:
    for key in [key for key in dataset.derived if isinstance(key, tuple) and key[0] is ItemGraph]:
        del dataset.derived[key]


def first_buckets(dataset: RowDataset, settings: ContrastSettings) -> Buckets | None:
    """None without `bucket_sampling`."""
    if not settings.bucket_sampling:
        return None
    attributes = dataset.item_attributes()
    buckets = Buckets(dataset.item_num, attributes, settings.n_buckets, settings.bucket_distance_weight)
    if not buckets.from_attribute:
        getLogger().info("No coarse item attribute was found, so the buckets come from k-means alone.")
    return buckets
