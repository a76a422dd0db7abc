"""GUESR as a RecBole model."""

from typing import Any, ClassVar

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_guesr.errors import UserError
from recbole_guesr.graph.attribute_layer import AttributeLayer
from recbole_guesr.graph.layer import GraphLayer
from recbole_guesr.graph.lazy_table import LazyTable
from recbole_guesr.graph.sums import Table, rows_of
from recbole_guesr.loaders.batches import PackedBatch
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.evidence import WithEvidence
from recbole_guesr.models.graph_contrast import item_graph
from recbole_guesr.models.guesr.loader import GUESRDataLoader, shared_buckets
from recbole_guesr.models.guesr.settings import GUESRSettings
from recbole_guesr.models.guesr.trainer import GUESRTrainer
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.models.standalone import Standalone
from recbole_guesr.sequence.kernels.encoder import encoded
from recbole_guesr.sequence.kernels.routing import routed_interests
from recbole_guesr.sequence.network import InterestNetwork
from recbole_guesr.sequence.packing import Segments
from recbole_guesr.sequence.scoring import to_queries
from recbole_guesr.settings.base import read_settings


def _attribute_layer(dataset: RowDataset, size: int) -> AttributeLayer:
    attributes = dataset.item_attributes()
    if attributes is None:
        raise UserError(
            f"attribute_weight needs an item attribute, and {dataset.dataset_name} has none. "
            "Name a column of its .item file with --attribute_field."
        )
    return AttributeLayer(attributes, size)


class GUESR(WithEvidence, Standalone, PackedBase):
    """A Transformer with interest capsules, whose item embeddings also learn a graph contrastive task.

    A subclass may override the same methods as one of `PackedRecommender`.

    Args:
        config: the run's RecBole Config, which holds every setting.
        dataset: its training data set.
    """

    settings_class: ClassVar[Any] = GUESRSettings
    trainer_class: ClassVar[Any] = GUESRTrainer
    train_loader_class: ClassVar[Any] = GUESRDataLoader

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        super().__init__(config, dataset)
        self.keep_catalogue(dataset)
        settings: Any = read_settings(GUESRSettings, config)
        self.settings, self.buckets = settings, shared_buckets(dataset, settings)
        size = settings.hidden_size
        self.item_embedding = nn.Embedding(self.n_items, size)
        self.user_embedding = nn.Embedding(dataset.num(self.USER_ID), size, padding_idx=0)
        self.graph_layer = GraphLayer(*item_graph(dataset, settings).strongest(settings.graph_neighbours))
        self.attribute_layer = _attribute_layer(dataset, size) if settings.attribute_weight else None
        self.network = InterestNetwork(
            size=size,
            inner_size=settings.inner_size,
            n_layers=settings.n_layers,
            n_heads=settings.n_heads,
            max_length=self.max_seq_length,
            dropout=settings.hidden_dropout_prob,
            attention_dropout=settings.attn_dropout_prob,
            recency_weight=settings.recency_weight,
            n_interests=settings.n_interests,
            rounds=settings.routing_rounds,
            residual=settings.interest_residual,
        )
        self.contrast = settings.contrastive_loss()
        self.earliness = nn.Parameter(torch.zeros(size)) if settings.earliness_weight else None
        self.lazy_tables: dict[Tensor, LazyTable] = {}
        """What stands for an embedding's weights while an epoch leaves them out of date."""
        self._initialise()

    def _initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=self.settings.initializer_range)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)
        # A user who never trains stays the same as an unknown one.
        nn.init.zeros_(self.user_embedding.weight)

    @property
    def steps_divide(self) -> bool:
        """Whether `steps.divided_steps` may train it. A subclass could read stale rows, or race threads."""
        usual = all(
            each.is_cpu and each.requires_grad and each.dtype == torch.float32 for each in self.parameters()
        )
        return usual and type(self) is GUESR

    def _table(self, embedding: nn.Embedding) -> Table:
        return self.lazy_tables.get(embedding.weight, embedding.weight)

    def embed_items(self, items: Tensor, batch: PackedBatch | None = None) -> Tensor:
        vectors = self.graph_layer(self._table(self.item_embedding), items, batch and batch.edge_weights)
        if self.attribute_layer is None:
            return vectors
        return vectors.add(self.attribute_layer(items), alpha=self.settings.attribute_weight)

    def packed_states(self, inputs: Tensor, segments: Segments) -> Tensor:
        if self._by_kernels(inputs):
            return encoded(self.network.encoder, inputs, segments)
        return self.network.encoder(inputs, segments)

    def interests(self, states: Tensor, segments: Segments) -> Tensor:
        if self.network.capsules and self._by_kernels(states):
            return routed_interests(self.network.capsules, states, segments)
        return self.network.interests(states, segments)

    def _by_kernels(self, values: Tensor) -> bool:
        return self.training and values.is_cpu and self.item_embedding.weight.dtype == torch.float32

    def personalise(self, interests: Tensor, users: Tensor, batch: PackedBatch | None = None) -> Tensor:
        """Add the user vectors. In training each moves along one learned direction, more for early targets.

        That direction takes up what was popular long before the histories end. A recommendation is for
        the end of a history, where the move is zero.
        """
        vectors = self.user_vectors(users)
        if batch is not None and self.earliness is not None:
            shifts = self.settings.earliness_weight * batch.rows_after[:, None].log1p()
            vectors = vectors.addmm(shifts, self.earliness[None])
        return to_queries(interests, vectors.to(interests.dtype))

    def calculate_loss(self, interaction: PackedBatch | Interaction) -> Tensor:
        """The joint loss (Eq. 9); the optimiser adds the weight decay. A padded batch has no views."""
        loss = self.settings.prediction_weight * super().calculate_loss(interaction)
        if self.settings.cl_weight and isinstance(interaction, PackedBatch) and interaction.views is not None:
            table = self._table(self.item_embedding)
            contrast = self.contrast(table, interaction.views, interaction.view_negatives)
            loss = loss + self.settings.cl_weight * self.settings.cl_interval * contrast
        return loss

    def user_vectors(self, users: Tensor) -> Tensor:
        """The u of Eq. 6; zero for user 0, who stands for anyone unknown. [n] -> [n, d]."""
        table = self.lazy_tables.get(self.user_embedding.weight)
        return self.settings.user_weight * (rows_of(table, users) if table else self.user_embedding(users))

    @torch.no_grad()
    def refresh_buckets(self) -> None:
        """One round of Eq. 3. Buckets that supply the prediction's negatives follow its final vectors."""
        if self.buckets and self.settings.bucket_share:
            self.buckets.refresh(nn.functional.normalize(self.item_vectors()))
        elif self.buckets:
            self.buckets.refresh(self.item_embedding.weight)

    @torch.no_grad()
    def serving_state(self) -> dict[str, Any]:
        return {
            "family": "guesr",
            "arguments": self.network.arguments,
            "network": self.network.state_dict(),
            "items": self.item_vectors(),
            "users": self.settings.user_weight * self.user_embedding.weight,
            "max_length": self.max_seq_length,
            "buckets": self.buckets and self.buckets.current,
            "neighbours": self.graph_layer.neighbours,
            "neighbour_weights": self.graph_layer.weights,
        }
