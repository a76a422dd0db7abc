"""The `one-pass` variant: RecBole's SASRec and GRU4Rec, trained on every position of packed sequences.

The modules, the parameters and the scores are RecBole's. Without the variant, so is everything else.
"""

from collections.abc import Sequence
from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model import sequential_recommender as stock
from recbole.model.abstract_recommender import SequentialRecommender
from torch import Tensor

from recbole_guesr.loaders.one_pass import OnePassDataLoader
from recbole_guesr.models.screened import Screened
from recbole_guesr.sequence.losses import next_item_loss, sampled_softmax
from recbole_guesr.sequence.packing import pack_padded, prefix_mask


class OnePass(Screened, SequentialRecommender):
    """Goes ahead of a backbone that can encode packed rows. Its name selects properties/variant/OnePass/."""

    def __init__(self, config: Config, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.packs = self.choose_train_loader(config) is not None

    @property
    def finds_best_items(self) -> bool:
        return self.packs and super().finds_best_items

    @staticmethod
    def choose_train_loader(config: Config) -> type | None:
        return OnePassDataLoader if config["one_pass"] else None

    def packed_states(self, inputs: Tensor, positions: Tensor) -> Tensor:
        """The state after each cell's prefix. [rows, width, d], [rows, width] -> [rows * width, d]."""
        raise NotImplementedError

    def queries(self, batch: Interaction) -> Tensor:
        items, positions, cells = pack_padded(batch[self.ITEM_SEQ], batch[self.ITEM_SEQ_LEN])
        return self.packed_states(self.item_embedding(items), positions)[None, cells]

    def item_vectors(self) -> Tensor:
        return self.item_embedding.weight

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if self.ITEM_SEQ in interaction:
            return super().calculate_loss(interaction)
        positions, cells, corrections = (interaction[key] for key in ("positions", "cells", "corrections"))
        vectors = self.item_embedding(interaction["touched"][interaction["slots"]])
        inputs, targets, pools = vectors.split([positions.numel(), len(cells), corrections.numel()])
        states = self.packed_states(inputs.view(*positions.shape, -1), positions).index_select(0, cells)
        return next_item_loss(
            sampled_softmax,
            states[None],
            targets,
            interaction["weights"],
            pools,
            interaction["excluded"],
            corrections,
        )


class SASRec(OnePass, stock.SASRec):
    def packed_states(self, inputs: Tensor, positions: Tensor) -> Tensor:
        hidden = self.dropout(self.LayerNorm(inputs + self.position_embedding(positions)))
        return self.trm_encoder(hidden, prefix_mask(positions, hidden.dtype)[:, None])[-1].flatten(0, 1)


class GRU4Rec(OnePass, stock.GRU4Rec):
    def packed_states(self, inputs: Tensor, positions: Tensor) -> Tensor:
        order, step_sizes = _step_by_step(positions.flatten())
        steps = self.emb_dropout(inputs.flatten(0, 1).index_select(0, order)).split(step_sizes.tolist())
        for weights in self.gru_layers.all_weights:
            steps = _recur(steps, *weights)
        return self.dense(torch.cat(steps)).index_select(0, order.argsort())


def _recur(steps: Sequence[Tensor], input_weights: Tensor, state_weights: Tensor) -> list[Tensor]:
    """One GRU layer over steps [segments, d] that shrink as segments end. -> states [segments, hidden].

    `nn.GRU` does the same on a PackedSequence, but on a CPU each step's gradient fills the whole batch.
    """
    states = [steps[0].new_zeros(len(steps[0]), state_weights.shape[1])]
    for step in steps:
        states.append(torch.gru_cell(step, states[-1][: len(step)], input_weights, state_weights))
    return states[1:]


def _step_by_step(positions: Tensor) -> tuple[Tensor, Tensor]:
    """The cells by position, and within a position those of longer segments first.

    [cells] -> that order [cells], and the number of segments that reach each position [longest].
    """
    segments = (positions == 0).cumsum(dim=0) - 1
    by_length = segments.bincount()[segments].argsort(descending=True, stable=True)
    return by_length[positions[by_length].argsort(stable=True)], positions.bincount()
