"""The base of every model that trains packed: an item embedder, an encoder and a loss."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor

from recbole_guesr.errors import UserError
from recbole_guesr.loaders.batches import PackedBatch
from recbole_guesr.loaders.packed import PackedDataLoader, PackedSettings
from recbole_guesr.models.packed_trainer import PackedTrainer
from recbole_guesr.sequence.losses import binary_cross_entropy, next_item_loss, sampled_softmax
from recbole_guesr.sequence.packing import Segments, encode_padded
from recbole_guesr.sequence.precision import product_dtype
from recbole_guesr.sequence.scoring import score_catalogue, score_pairs

_LOSSES: dict[str, Callable[..., Tensor]] = {"CE": sampled_softmax, "BCE": binary_cross_entropy}
# Packed training never calls these, so a change to one alone would be evaluated but not trained.
_PADDED_METHODS = ("forward", "get_attention_mask", "gather_indexes", "item_vectors", "queries")


class PackedBase(SequentialRecommender):
    """Training and evaluation both run `embed_items`, `packed_states`, `interests` and `personalise`.

    A subclass has an `item_embedding` and supplies `packed_states`. The other three are optional.
    """

    input_type = InputType.POINTWISE
    settings_class: ClassVar[Any] = PackedSettings
    trainer_class: ClassVar[Any] = PackedTrainer
    train_loader_class: ClassVar[Any] = PackedDataLoader

    def __init__(self, config: Config, dataset: Any) -> None:
        _refuse_padded_overrides(type(self))
        _refuse_predict_alone(type(self))
        super().__init__(config, dataset)
        self.precision, self.loss_type = config["precision"], config["loss_type"]
        self._item_vectors: Tensor | None = None

    def embed_items(self, items: Tensor, batch: PackedBatch | None = None) -> Tensor:
        """The vectors of `items`, as inputs and as candidates. -> [n, d].

        Args:
            items: the items' numbers, [n].
            batch: the training step, or None in an evaluation.
        """
        return self.item_embedding(items)

    def packed_states(self, inputs: Tensor, segments: Segments) -> Tensor:
        """The encoder: the state after each cell, from that cell and those before it in its segment alone.

        Args:
            inputs: the vectors of a packed block's items, [rows, width, d]. The result has the same shape.
            segments: where each user's run of cells lies.
        """
        raise UserError(f"{type(self).__name__} needs a method packed_states(self, inputs, segments).")

    def interests(self, states: Tensor, segments: Segments) -> Tensor:
        """The vectors that items are scored against, as GUESR's capsules give. -> [interests, n, d].

        Args:
            states: what `packed_states` gave, [rows, width, d].
            segments: its `cells` are the n cells after which a next item is asked for.
        """
        return states.flatten(0, 1).index_select(0, segments.cells)[None]

    def personalise(self, interests: Tensor, users: Tensor, batch: PackedBatch | None = None) -> Tensor:
        """The queries of `sequence.scoring`. [interests, n, d], [n] -> [interests, n, d]."""
        return interests

    def calculate_loss(self, interaction: PackedBatch | Interaction) -> Tensor:
        """The next-item loss. To add terms of your own, override this and call `super()`.

        Args:
            interaction: a packed step; or RecBole's padded batch, whose negatives are the whole catalogue.
        """
        # `precision` decides the type, not RecBole's `enable_amp`.
        with torch.autocast(next(self.parameters()).device.type, enabled=False):
            if isinstance(interaction, PackedBatch):
                return self._packed_loss(interaction)
            return self._padded_loss(interaction)

    def forward(self, item_seq: Tensor, item_seq_len: Tensor) -> Tensor:
        """The state after each right-padded sequence, [n, d]; [interests, n, d] where there are several."""
        return encode_padded(self._encode, self.item_vectors(), item_seq, item_seq_len).squeeze(0)

    def queries(self, batch: Interaction) -> Tensor:
        """Those of RecBole's padded rows. -> [interests, n, d]."""
        sequences, lengths = batch[self.ITEM_SEQ], batch[self.ITEM_SEQ_LEN]
        interests = encode_padded(self._encode, self.item_vectors(), sequences, lengths)
        return self.personalise(interests, batch[self.USER_ID])

    def predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for its own item. -> [n]."""
        return score_pairs(self.queries(interaction), self.item_vectors()[interaction[self.ITEM_ID]])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for every item. -> [n, n_items]."""
        return score_catalogue(self.queries(interaction), self.item_vectors())

    @property
    def scores_by_queries(self) -> bool:
        """Whether the scores follow from `queries` and `item_vectors`. A subclass may have its own."""
        scorers = [base for base in type(self).__mro__ if "full_sort_predict" in vars(base)]
        return next(base for base in scorers if not vars(base).get("passes_scores_on")) is PackedBase

    def item_vectors(self) -> Tensor:
        """Every item's vector, computed once for an evaluation. -> [n_items, d]."""
        if self._item_vectors is not None:
            return self._item_vectors
        items = torch.arange(self.n_items, device=next(self.parameters()).device)
        if self.training:
            return self.embed_items(items)
        with torch.no_grad():
            self._item_vectors = self.embed_items(items)
        return self._item_vectors

    def train(self, mode: bool = True) -> Any:
        self._item_vectors = None
        return super().train(mode)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self._item_vectors = None
        return super().load_state_dict(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """torch calls this to move the weights to another device or type."""
        self._item_vectors = None
        return super()._apply(*args, **kwargs)

    def _encode(self, inputs: Tensor, segments: Segments) -> Tensor:
        return self.interests(self.packed_states(inputs, segments), segments)

    def _packed_loss(self, batch: PackedBatch) -> Tensor:
        device = batch.cells.device
        dtype = product_dtype(self.precision, device)
        inputs, targets, pools = batch.split(self.embed_items(batch.touched, batch), dtype)
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            interests = self._encode(inputs, Segments(batch.positions, batch.cells, dtype))
        queries = self.personalise(interests.to(dtype), batch.users, batch)
        if queries.shape[1:] != targets.shape:  # the loss's kernel would read past its arrays
            raise UserError(
                f"{type(self).__name__} gives queries of {list(queries.shape)} for targets of "
                f"{list(targets.shape)}. interests must give [interests, n, d] for the n segments.cells."
            )
        return next_item_loss(
            _LOSSES[self.loss_type], queries, targets, batch.weights, pools, batch.excluded, batch.corrections
        )

    def _padded_loss(self, batch: Interaction) -> Tensor:
        vectors, targets = self.item_vectors(), batch[self.POS_ITEM_ID]
        return next_item_loss(
            _LOSSES[self.loss_type],
            self.queries(batch),
            targets=vectors[targets],
            weights=vectors.new_ones(1, len(targets)),
            pools=vectors[1:],
            excluded=targets[:, None] == torch.arange(1, self.n_items, device=targets.device),
            corrections=vectors.new_zeros(1, self.n_items - 1),
        )


def _refuse_padded_overrides(model_class: type) -> None:
    """A class that overrides one of `_PADDED_METHODS` must also say how that goes packed."""
    for base in model_class.__mro__:
        if "packed_states" in vars(base):
            return
        if overridden := [name for name in _PADDED_METHODS if name in vars(base)]:
            raise UserError(
                f"{base.__name__} overrides {overridden[0]}, which packed training never calls. Override "
                "packed_states(self, inputs, segments) to change the encoder, or embed_items to change the "
                "items' vectors. A subclass of RecBole's model also trains without the one-pass variant."
            )


def _refuse_predict_alone(model_class: type) -> None:
    for base in model_class.__mro__:
        if "full_sort_predict" in vars(base) and not vars(base).get("passes_scores_on"):
            return
        if "predict" in vars(base) and "full_sort_predict" not in vars(base):
            raise UserError(
                f"{base.__name__} overrides predict, but lists come from full_sort_predict. Override both."
            )
