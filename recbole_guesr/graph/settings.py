"""The settings of the graph and its contrastive task, and what they build."""

from typing import Annotated

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy import sparse

from recbole_guesr.graph.buckets import Buckets
from recbole_guesr.graph.contrast import ContrastiveLoss, ContrastSampler
from recbole_guesr.graph.girg import ItemGraph
from recbole_guesr.graph.views import ViewSampler, level_sizes

MAX_VIEW_NODES = 2_000


class ContrastSettings(BaseModel):
    """Defaults, with a note on each key, are in properties/model/GraphContrast.yaml."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True)

    graph_window: Annotated[int, Field(ge=1, le=20)]
    graph_threshold: Annotated[float, Field(ge=0, le=1)]
    graph_weighted: bool
    view_depth: Annotated[int, Field(ge=1, le=6)]
    view_fanout: Annotated[int, Field(ge=1, le=100)]
    n_anchors: Annotated[int, Field(ge=2, le=8_192)]
    bucket_sampling: bool
    n_buckets: Annotated[int, Field(ge=2, le=1_000)]
    bucket_distance_weight: Annotated[float, Field(ge=0, le=1)]
    cl_temperature: Annotated[float, Field(ge=0.001)]
    cl_weight: Annotated[float, Field(ge=0)]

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

    def buckets(self, n_items: int, attributes: sparse.csr_array | None) -> Buckets:
        """The first buckets. `attributes` is [n_items, values] of 0/1."""
        return Buckets(n_items, attributes, self.n_buckets, self.bucket_distance_weight)

    def contrast_sampler(self, graph: ItemGraph, buckets: Buckets | None) -> ContrastSampler:
        """What a dataloader draws views and negatives from."""
        views = ViewSampler(graph.edges, self.view_depth, self.view_fanout)
        return ContrastSampler(views, buckets, graph.edges.shape[0], self.n_anchors)

    def contrastive_loss(self) -> ContrastiveLoss:
        """The module that a model applies to those draws."""
        return ContrastiveLoss(self.view_depth, self.view_fanout, self.cl_temperature)
