"""The settings of the graph and its contrastive task, and what they build."""

from typing import Annotated

from numpy.typing import NDArray
from pydantic import Field, model_validator

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.contrast import ContrastiveLoss, ContrastSampler
from recbole_guesr.graph.girg import ItemGraph
from recbole_guesr.graph.views import ViewSampler, level_sizes
from recbole_guesr.settings.base import Settings, Share, Weight

MAX_VIEW_NODES = 2_000


class ContrastSettings(Settings):
    """The keys of every model that has the item graph."""

    graph_window: Annotated[int, Field(ge=1, le=20)] = 3
    """n of Eq. 1: the farthest apart that two linked items stand."""
    graph_threshold: Share = 0.001
    """Epsilon: edges with a lower normalised weight are dropped."""
    graph_weighted: bool = True
    """False counts each linked pair once."""
    view_depth: Annotated[int, Field(ge=1, le=6)] = 2
    """D, and the number of LightGCN layers."""
    view_fanout: Annotated[int, Field(ge=1, le=100)] = 4
    """Neighbours drawn for each node of a view."""
    n_anchors: Annotated[int, Field(ge=2, le=8_192)] = 128
    """Items contrasted in each step."""
    bucket_sampling: bool = True
    """False keeps no buckets, and takes negatives from all other items."""
    n_buckets: Annotated[int, Field(ge=2, le=1_000)] = 32
    """K, at most."""
    bucket_distance_weight: Share = 0.8
    """Lambda of Eq. 3."""
    cl_temperature: Annotated[float, Field(ge=0.001)] = 0.5
    """Tau of Eq. 7."""
    cl_weight: Weight = 0.02
    """Theta 2 of Eq. 9."""

    @model_validator(mode="after")
    def _views_fit(self) -> "ContrastSettings":
        nodes = sum(level_sizes(self.view_depth, self.view_fanout))
        if nodes > MAX_VIEW_NODES:
            raise ValueError(
                f"view_depth={self.view_depth} and view_fanout={self.view_fanout} give views of {nodes:,} "
                f"items, and the limit is {MAX_VIEW_NODES:,}. Lower one of them."
            )
        return self

    def graph(self, items: NDArray, offsets: NDArray, n_items: int) -> ItemGraph:
        """The GIRG of the flat histories."""
        return ItemGraph(
            items, offsets, n_items, self.graph_window, self.graph_threshold, self.graph_weighted
        )

    def contrast_sampler(self, graph: ItemGraph, buckets: Buckets | None) -> ContrastSampler:
        """What a dataloader draws views and negatives from."""
        views = ViewSampler(graph.edges, self.view_depth, self.view_fanout)
        return ContrastSampler(views, buckets, graph.edges.shape[0], self.n_anchors)

    def contrastive_loss(self) -> ContrastiveLoss:
        """The module that a model applies to those draws."""
        return ContrastiveLoss(self.view_depth, self.view_fanout, self.cl_temperature)
