"""The settings of the user-KNN predictor and its partitioners."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from recbole_guesr.settings.base import Settings, Share, Size, Weight

Neighbourhood = Literal["per_item", "fixed"]
NeighbourCount = Annotated[int, Field(ge=1, le=10_000)]
ClusterCount = Annotated[int, Field(ge=1, le=1_000)]


class RankSettings(Settings):
    """These settings decide how the catalogue is ranked for a user."""

    rank_similarity: Literal["cosine", "euclidean"] = "cosine"
    """How two users are compared, by the items that they have."""
    rank_neighbourhood: Neighbourhood = "per_item"
    """`per_item` takes the nearest users who have the item, and `fixed` one set for each user."""
    rank_neighbours: NeighbourCount = 20
    """The number of neighbours whose similarities add up to an item's score."""
    max_raters: Size | None = 5_000
    """An item leads to at most this many of its users, in ranking and in predicting ratings. `None` gives
    exact results at any size."""


class KNNSettings(RankSettings):
    """These settings decide how a rating is predicted."""

    variant_folder = "UserKNN"

    similarity: Literal["pearson", "cosine", "euclidean"] = "pearson"
    """How two users are compared. `pearson` is over the residuals of shared items. The others are over whole
    rating vectors, and `euclidean` is 1 / (1 + distance)."""
    neighbourhood: Neighbourhood = "per_item"
    """`per_item` takes the nearest users who rated the item, and `fixed` one set for each user."""
    n_neighbours: NeighbourCount = 40
    """The number of neighbours behind a predicted rating."""
    shrinkage: Weight = 300.0
    """Pearson over n shared items is multiplied by (n - 1) / (n - 1 + this)."""
    amplification: Annotated[float, Field(gt=0, le=8)] = 1.5
    """A neighbour's weight is the similarity to this power."""
    damping: Weight = 0.01
    """This is added to the sum of weights, so that few or distant neighbours move a prediction little."""
    baseline: Literal["biases", "user_mean"] = "biases"
    """What the neighbours' residuals are added to: user and item biases, or the user's mean rating."""
    bias_penalty: Weight = 3.0
    """The ridge penalty of those biases."""
    epochs: Size = 1
    """One epoch fits the model, and more add nothing."""
    train_neg_sample_args: Any = None
    """Leave this unset: the model needs no negatives."""


class ClusterSettings(KNNSettings):
    """These settings decide the space in which users are clustered."""

    unit_vectors: bool = True
    """Whether users are clustered by the direction of their ratings, and not by how much they rated."""
    n_components: Annotated[int, Field(ge=1, le=1_024)] | None = 16
    """The number of principal components. `None` keeps the ratings as they are, and k-means then refuses
    vectors of over 1 GiB."""


class KMeansSettings(ClusterSettings):
    """These settings decide how k-means finds the clusters."""

    variant_folder = "KMeansCF"

    n_clusters: ClusterCount = 4
    """The number of clusters."""
    kmeans_iterations: Size = 25
    """The number of rounds of k-means."""


class SearchSettings(ClusterSettings):
    """These settings decide how the genetic algorithm searches for clusters."""

    search: Literal["genetic", "random"] = "genetic"
    """`random` draws each generation afresh, as a control."""
    survivors: Literal["niches", "children"] = "niches"
    """`niches` keeps the fittest of parents and children, with places held at first for each number of
    clusters. `children` replaces the parents."""
    population: Annotated[int, Field(ge=2, le=10_000)] = 20
    """The number of chromosomes, each a way to cluster the users, in a generation."""
    generations: Annotated[int, Field(ge=0, le=1_000_000)] = 200
    """The most generations to search for."""
    patience: Size | None = None
    """The search ends once this many generations together have raised the best fitness by under 0.03%. `None`
    runs them all."""
    crossover_rate: Share = 0.5
    """The chance that two parents swap their bits after one point."""
    mutation_rate: Share = 0.1
    """The chance that a gene has one bit flipped."""


class PCAGAKMSettings(KMeansSettings, SearchSettings):
    variant_folder = "PCAGAKM"


class GACFSettings(SearchSettings):
    """GACF also searches the number and the sizes of the clusters, within these bounds."""

    variant_folder = "GACF"

    min_clusters: ClusterCount = 2
    """The fewest clusters."""
    max_clusters: ClusterCount = 10
    """The most clusters."""
    min_cluster_size: Size = 5
    """The fewest users in a cluster."""
    max_pair_share: Annotated[float, Field(gt=0, le=1)] = 0.3333
    """The largest share of all pairs of users that may lie within a cluster."""
    patience: Size | None = 10
    mutation_rate: Share = 0.2
    cluster_weights: Literal["ratings", "equal"] = "ratings"
    """Whether a cluster's error weighs by its number of ratings, or all weigh the same (Eq. 2)."""
    diversity_weight: Weight = 0.0
    """The weight of the centres' diversity in the fitness (Eq. 3)."""
    fitness_rows: Annotated[int, Field(ge=1, le=200_000)] = 30_000
    """How many training rows are held out to measure fitness. Without ratings it is a fifth as many, and each
    meets four rivals."""
    local_rounds: Annotated[int, Field(ge=0, le=1_000)] = 40
    """The rounds of the local step, in each of which a user may move toward their useful neighbours."""

    @model_validator(mode="after")
    def _check_cluster_range(self) -> "GACFSettings":
        if self.min_clusters > self.max_clusters:
            raise ValueError(f"min_clusters={self.min_clusters} is above max_clusters={self.max_clusters}.")
        return self
