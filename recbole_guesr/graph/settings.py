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
    """These settings shape the item graph, the buckets and the contrastive loss."""

    graph_window: Annotated[int, Field(ge=1, le=20)] = 3
    """The farthest apart that two linked items stand in a history (n of Eq. 1)."""
    graph_threshold: Share = 0.001
    """Edges with a lower normalised weight are dropped (the paper's epsilon)."""
    graph_weighted: bool = True
    """Whether an edge grows with each occurrence of its pair. If not, each linked pair counts once."""
    view_depth: Annotated[int, Field(ge=1, le=6)] = 2
    """How many hops a view reaches, which is also the number of LightGCN layers (D). A view may have 2,000
    items at most."""
    view_fanout: Annotated[int, Field(ge=1, le=100)] = 4
    """How many neighbours are drawn for each item of a view."""
    n_anchors: Annotated[int, Field(ge=2, le=8_192)] = 128
    """How many items the contrastive loss compares in a step."""
    bucket_sampling: bool = True
    """Whether items are kept in buckets. If not, negatives come from all other items."""
    n_buckets: Annotated[int, Field(ge=2, le=1_000)] = 32
    """The most buckets there may be (K)."""
    bucket_distance_weight: Share = 0.8
    """How far an item's bucket follows its vector, and not its category (lambda of Eq. 3)."""
    cl_temperature: Annotated[float, Field(ge=0.001)] = 0.5
    """The temperature of the contrastive loss (tau of Eq. 7)."""
    cl_weight: Weight = 0.02
    """The weight of the contrastive loss (theta 2 of Eq. 9)."""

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
