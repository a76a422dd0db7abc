"""What GUESR and the enhanced models share: the item graph, the buckets and their defaults."""

from logging import getLogger

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.girg import ItemGraph
from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.loaders.datasets import RowDataset


class GraphContrast:
    """Models that list this among their bases get the defaults in properties/model/GraphContrast.yaml."""


def item_graph(dataset: RowDataset, settings: ContrastSettings) -> ItemGraph:
    """The GIRG of the dataset's training rows, built once."""
    key = (ItemGraph, settings.graph_window, settings.graph_threshold, settings.graph_weighted)
    if key not in dataset.derived:
        dataset.derived[key] = settings.graph(*dataset.histories(), dataset.item_num)
    return dataset.derived[key]


def first_buckets(dataset: RowDataset, settings: ContrastSettings) -> Buckets | None:
    """None without `bucket_sampling`."""
    if not settings.bucket_sampling:
        return None
    buckets = settings.buckets(dataset.item_num, dataset.item_attributes())
    if not buckets.from_attribute:
        getLogger().info("No coarse item attribute was found, so the buckets come from k-means alone.")
    return buckets
