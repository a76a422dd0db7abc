"""GUESR as a RecBole model."""

from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_guesr.errors import UserError
from recbole_guesr.graph.attribute_layer import AttributeLayer
from recbole_guesr.graph.layer import EdgeHoldout, GraphLayer
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.packed import PackedBatches, PackedDataLoader
from recbole_guesr.models.graph_contrast import GraphContrast, first_buckets, item_graph
from recbole_guesr.models.guesr.settings import GUESRSettings, resolve_settings
from recbole_guesr.models.guesr.trainer import GUESRTrainer
from recbole_guesr.models.screened import Screened
from recbole_guesr.models.standalone import Standalone
from recbole_guesr.sequence.losses import binary_cross_entropy, next_item_loss, sampled_softmax
from recbole_guesr.sequence.negatives import NegativePool
from recbole_guesr.sequence.network import InterestNetwork
from recbole_guesr.sequence.precision import product_dtype
from recbole_guesr.sequence.scoring import score_catalogue, score_pairs, to_queries


def _attribute_layer(dataset: RowDataset, size: int) -> AttributeLayer:
    attributes = dataset.item_attributes()
    if attributes is None:
        raise UserError(
            f"attribute_weight needs an item attribute, and {dataset.dataset_name} has none. "
            "Name a column of its .item file with --attribute_field."
        )
    return AttributeLayer(attributes, size)


class GUESRDataLoader(PackedDataLoader):
    """Builds the GIRG from the training rows, and draws GUESR's views and negatives."""

    def _make_batches(self) -> PackedBatches:
        items, offsets = self._dataset.histories()
        settings, n_items = resolve_settings(self.config, self._dataset), self._dataset.item_num
        graph = item_graph(self._dataset, settings)
        buckets = (
            first_buckets(self._dataset, settings) if settings.cl_weight or settings.bucket_share else None
        )
        return PackedBatches(
            items,
            offsets,
            max_length=self.config["MAX_ITEM_LIST_LENGTH"],
            batch_size=settings.train_batch_size,
            pool=NegativePool(
                items, n_items, settings.n_negatives, settings.negative_power, settings.bucket_share
            ),
            exclude_seen=settings.mask_seen_negatives,
            lookahead=settings.lookahead_weight,
            holdout=EdgeHoldout(graph, settings.graph_neighbours) if settings.graph_neighbours else None,
            contrast=settings.contrast_sampler(graph, buckets) if settings.cl_weight else None,
            buckets=buckets,
        )


class GUESR(Standalone, GraphContrast, Screened, SequentialRecommender):
    """A Transformer with interest capsules, whose item embeddings also learn a graph contrastive task."""

    input_type = InputType.POINTWISE
    settings_class = GUESRSettings
    trainer_class = GUESRTrainer
    train_loader_class = GUESRDataLoader

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        super().__init__(config, dataset)
        self.keep_catalogue(dataset)
        self.settings = settings = resolve_settings(config, dataset)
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
        self._initialise()
        self._item_vectors: Tensor | None = None
        self.item_buckets: Tensor | None = None

    def _initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=self.settings.initializer_range)
            if isinstance(module, nn.Linear) and module.bias is not None:
                nn.init.zeros_(module.bias)
        # A user who never trains stays the same as an unknown one.
        nn.init.zeros_(self.user_embedding.weight)

    @torch.autocast("cpu", enabled=False)  # `precision` decides there, not RecBole's `enable_amp`
    def calculate_loss(self, interaction: Interaction) -> Tensor:
        """The joint loss (Eq. 9) of a batch of `GUESRDataLoader`; the optimiser adds the weight decay.

        RecBole's ordinary padded batch holds no views or negatives. It gets the prediction loss alone,
        against the whole catalogue.
        """
        if self.ITEM_SEQ in interaction:
            return self.settings.prediction_weight * self._padded_loss(interaction)
        loss = self.settings.prediction_weight * self._packed_loss(interaction)
        if self.settings.cl_weight:
            views, negatives = interaction["views"], interaction["view_negatives"]
            loss = loss + self.settings.cl_weight * self.contrast(
                self.item_embedding.weight, views, negatives
            )
        return loss

    def _packed_loss(self, batch: Interaction) -> Tensor:
        positions, cells = batch["positions"], batch["cells"]
        dtype = product_dtype(self.settings.precision, cells.device)
        weights = batch["edge_weights"] if self.settings.graph_neighbours else None
        vectors = self._vectors_of(batch["touched"], weights).index_select(0, batch["slots"]).to(dtype)
        inputs, targets, pools = vectors.split([positions.numel(), len(cells), batch["corrections"].numel()])
        with torch.autocast(cells.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            interests = self.network.packed(inputs.view(*positions.shape, -1), positions)
        if len(cells) < positions.numel():
            interests = interests.index_select(1, cells)
        queries = to_queries(interests.to(dtype), self._training_users(batch).to(dtype))
        return self._prediction_loss(
            queries, targets, batch["weights"], pools, batch["excluded"], batch["corrections"]
        )

    def _training_users(self, batch: Interaction) -> Tensor:
        """The user vectors, each moved along one learned direction by how early its target comes. -> [n, d].

        That direction takes up what was popular long before the histories end. A recommendation is for
        the end of a history, where the move is zero.
        """
        users = self.user_vectors(batch["users"])
        if self.earliness is None:
            return users
        return users.addmm(
            self.settings.earliness_weight * batch["rows_after"][:, None].log1p(), self.earliness[None]
        )

    def _padded_loss(self, batch: Interaction) -> Tensor:
        vectors, targets = self.item_vectors(), batch[self.POS_ITEM_ID]
        excluded = targets[:, None] == torch.arange(1, self.n_items, device=targets.device)
        weights, corrections = vectors.new_ones(1, len(targets)), vectors.new_zeros(1, self.n_items - 1)
        return self._prediction_loss(
            self.queries(batch), vectors[targets], weights, vectors[1:], excluded, corrections
        )

    def _prediction_loss(self, *tensors: Tensor) -> Tensor:
        loss = binary_cross_entropy if self.settings.loss_type == "BCE" else sampled_softmax
        return next_item_loss(loss, *tensors)

    def predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for its own item. -> [n]."""
        return score_pairs(self.queries(interaction), self.item_vectors()[interaction[self.ITEM_ID]])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for every item. -> [n, n_items]."""
        return score_catalogue(self.queries(interaction), self.item_vectors())

    def user_vectors(self, users: Tensor) -> Tensor:
        """The u of Eq. 6; zero for user 0, who stands for anyone unknown. [n] -> [n, d]."""
        return self.settings.user_weight * self.user_embedding(users)

    def item_vectors(self) -> Tensor:
        """Every item's vector, after the graph layer; computed once for an evaluation. -> [n_items, d]."""
        device = self.item_embedding.weight.device
        if self.training:
            return self._vectors_of(torch.arange(self.n_items, device=device))
        if self._item_vectors is None or self._item_vectors.device != device:
            with torch.no_grad():
                self._item_vectors = self._vectors_of(torch.arange(self.n_items, device=device))
        return self._item_vectors

    def _vectors_of(self, items: Tensor, edge_weights: Tensor | None = None) -> Tensor:
        vectors = self.graph_layer(self.item_embedding.weight, items, edge_weights)
        if self.attribute_layer is None:
            return vectors
        return vectors.add(self.attribute_layer(items), alpha=self.settings.attribute_weight)

    @torch.no_grad()
    def bucket_vectors(self) -> Tensor:
        """What Eq. 3 clusters. Buckets that supply the prediction's negatives follow its final vectors."""
        if self.settings.bucket_share:
            return nn.functional.normalize(self.item_vectors())
        return self.item_embedding.weight

    @torch.no_grad()
    def serving_state(self) -> dict[str, Any]:
        return {
            "family": "guesr",
            "arguments": self.network.arguments,
            "network": self.network.state_dict(),
            "items": self.item_vectors(),
            "users": self.settings.user_weight * self.user_embedding.weight,
            "max_length": self.max_seq_length,
            "buckets": self.item_buckets,
            "neighbours": self.graph_layer.neighbours,
            "neighbour_weights": self.graph_layer.weights,
        }

    def queries(self, batch: Interaction) -> Tensor:
        interests = self.network(self.item_vectors(), batch[self.ITEM_SEQ], batch[self.ITEM_SEQ_LEN])
        return to_queries(interests, self.user_vectors(batch[self.USER_ID]))

    def forget_vectors(self) -> None:
        super().forget_vectors()
        self._item_vectors = None
