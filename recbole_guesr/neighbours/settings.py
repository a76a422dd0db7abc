"""The settings of the user-KNN predictor and its partitioners."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from recbole_guesr.settings.base import Settings, Share, Size, Weight

Neighbourhood = Literal["per_item", "fixed"]
NeighbourCount = Annotated[int, Field(ge=1, le=10_000)]
ClusterCount = Annotated[int, Field(ge=1, le=1_000)]


class RankSettings(Settings):
    """How the catalogue is ranked."""

    rank_similarity: Literal["cosine", "euclidean"] = "cosine"
    rank_neighbourhood: Neighbourhood = "per_item"
    rank_neighbours: NeighbourCount = 20
    max_raters: Size | None = 5_000
    """An item leads to at most this many of its users, both in ranking and in predicting ratings."""


class KNNSettings(RankSettings):
    """How ratings are predicted."""

    variant_folder = "UserKNN"

    similarity: Literal["pearson", "cosine", "euclidean"] = "pearson"
    neighbourhood: Neighbourhood = "per_item"
    """The nearest users who rated the item, or one set for each user."""
    n_neighbours: NeighbourCount = 40
    shrinkage: Weight = 300.0
    """Pearson over n shared items is multiplied by (n - 1) / (n - 1 + this)."""
    amplification: Annotated[float, Field(gt=0, le=8)] = 1.5
    """A weight is the similarity to this power."""
    damping: Weight = 0.01
    """Added to the sum of weights, so that weak evidence stays near the baseline."""
    baseline: Literal["biases", "user_mean"] = "biases"
    bias_penalty: Weight = 3.0
    epochs: Size = 1
    train_neg_sample_args: Any = None


class ClusterSettings(KNNSettings):
    """The space in which users are clustered."""

    unit_vectors: bool = True
    """Cluster by direction, not by how much a user rated."""
    n_components: Annotated[int, Field(ge=1, le=1_024)] | None = 16
    """Principal components; None keeps the ratings as they are."""


class KMeansSettings(ClusterSettings):
    variant_folder = "KMeansCF"

    n_clusters: ClusterCount = 4
    kmeans_iterations: Size = 25


class SearchSettings(ClusterSettings):
    search: Literal["genetic", "random"] = "genetic"
    """`random` draws each generation afresh, as a control."""
    survivors: Literal["niches", "children"] = "niches"
    """`niches` keeps the fittest of parents and children, with places held for each number of clusters."""
    population: Annotated[int, Field(ge=2, le=10_000)] = 20
    generations: Annotated[int, Field(ge=0, le=1_000_000)] = 200
    patience: Size | None = None
    """The search ends early once this many generations have added almost nothing to the best fitness."""
    crossover_rate: Share = 0.5
    mutation_rate: Share = 0.1
    """The chance that a gene has one bit flipped."""


class PCAGAKMSettings(KMeansSettings, SearchSettings):
    variant_folder = "PCAGAKM"


class GACFSettings(SearchSettings):
    variant_folder = "GACF"

    min_clusters: ClusterCount = 2
    max_clusters: ClusterCount = 10
    min_cluster_size: Size = 5
    max_pair_share: Annotated[float, Field(gt=0, le=1)] = 0.3333
    """The most user pairs that may share a cluster."""
    patience: Size | None = 10
    mutation_rate: Share = 0.2
    cluster_weights: Literal["ratings", "equal"] = "ratings"
    """How the clusters' errors are averaged (Eq. 2)."""
    diversity_weight: Weight = 0.0
    """The weight of the centres' diversity (Eq. 3)."""
    fitness_rows: Annotated[int, Field(ge=1, le=200_000)] = 30_000
    """Training rows that are held out to measure fitness."""
    local_rounds: Annotated[int, Field(ge=0, le=1_000)] = 40
    """How often, after the search, each user may move toward their useful neighbours."""

    @model_validator(mode="after")
    def _check_cluster_range(self) -> "GACFSettings":
        if self.min_clusters > self.max_clusters:
            raise ValueError(f"min_clusters={self.min_clusters} is above max_clusters={self.max_clusters}.")
        return self
