"""Validated settings of the user-KNN predictor and its partitioners. Defaults are in `properties/model`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Neighbourhood = Literal["per_item", "fixed"]
NeighbourCount = Annotated[int, Field(ge=1, le=10_000)]
ClusterCount = Annotated[int, Field(ge=1, le=1_000)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]


class RankSettings(BaseModel):
    """How the catalogue is ranked."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    rank_similarity: Literal["cosine", "euclidean"]
    rank_neighbourhood: Neighbourhood
    rank_neighbours: NeighbourCount


class KNNSettings(RankSettings):
    """How ratings are predicted."""

    similarity: Literal["pearson", "cosine", "euclidean"]
    neighbourhood: Neighbourhood
    n_neighbours: NeighbourCount
    shrinkage: NonNegative
    amplification: Annotated[float, Field(gt=0, le=8)]
    damping: NonNegative
    baseline: Literal["biases", "user_mean"]
    bias_penalty: NonNegative


class ClusterSettings(KNNSettings):
    """The space in which users are clustered."""

    unit_vectors: bool
    n_components: Annotated[int, Field(ge=1, le=1_024)] | None


class KMeansSettings(ClusterSettings):
    n_clusters: ClusterCount
    kmeans_iterations: Annotated[int, Field(ge=1)]


class SearchSettings(ClusterSettings):
    search: Literal["genetic", "random"]
    survivors: Literal["niches", "children"]
    population: Annotated[int, Field(ge=2, le=10_000)]
    generations: Annotated[int, Field(ge=0, le=1_000_000)]
    crossover_rate: Probability
    mutation_rate: Probability


class PCAGAKMSettings(KMeansSettings, SearchSettings):
    pass


class GACFSettings(SearchSettings):
    min_clusters: ClusterCount
    max_clusters: ClusterCount
    min_cluster_size: Annotated[int, Field(ge=1)]
    max_pair_share: Annotated[float, Field(gt=0, le=1)]
    cluster_weights: Literal["ratings", "equal"]
    diversity_weight: NonNegative
    fitness_rows: Annotated[int, Field(ge=1, le=200_000)]

    @model_validator(mode="after")
    def _check_cluster_range(self) -> "GACFSettings":
        if self.min_clusters > self.max_clusters:
            raise ValueError(f"min_clusters={self.min_clusters} is above max_clusters={self.max_clusters}.")
        return self
