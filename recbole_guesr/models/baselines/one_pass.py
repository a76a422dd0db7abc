"""The `one-pass` variant: RecBole's SASRec and GRU4Rec, trained on every position of packed sequences.

The modules, the parameters and the scores are RecBole's.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from recbole.model import sequential_recommender as stock
from torch import Tensor, nn

from recbole_guesr.errors import UserError
from recbole_guesr.loaders.batches import PackedBatch
from recbole_guesr.loaders.packed import PackedSettings
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.sequence.packing import Segments


class OnePassSettings(PackedSettings):
    variant_folder = "OnePass"


class OnePass(PackedBase):
    settings_class: ClassVar[Any] = OnePassSettings

    def _packed_loss(self, batch: PackedBatch) -> Tensor:
        loss: Any = self.loss_fct
        if type(loss) is not nn.CrossEntropyLoss or loss.weight is not None or loss.label_smoothing:
            raise UserError(
                f"{type(self).__name__} changes loss_fct, which one-pass training never calls. Override "
                "calculate_loss and add your terms to super()'s, or train it without the one-pass variant."
            )
        return super()._packed_loss(batch)


class SASRec(OnePass, stock.SASRec):
    def packed_states(self, inputs: Tensor, segments: Segments) -> Tensor:
        hidden = self.dropout(self.LayerNorm(inputs + self.position_embedding(segments.positions)))
        return self.trm_encoder(hidden, segments.mask[:, None])[-1]


class GRU4Rec(OnePass, stock.GRU4Rec):
    def packed_states(self, inputs: Tensor, segments: Segments) -> Tensor:
        if type(self.gru_layers) is not nn.GRU or self.gru_layers.bidirectional:
            raise UserError(f"{type(self).__name__} has other gru_layers, so it must override packed_states.")
        order, step_sizes = _step_by_step(segments.positions.flatten())
        steps = self.emb_dropout(inputs.flatten(0, 1).index_select(0, order)).split(step_sizes.tolist())
        for weights in self.gru_layers.all_weights:
            steps = _recur(steps, weights)
        return self.dense(torch.cat(steps)).index_select(0, order.argsort()).view_as(inputs)


def _recur(steps: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor]:
    """One GRU layer over steps [segments, d] that shrink as segments end. -> states [segments, hidden].

    `nn.GRU` does the same on a PackedSequence, but on a CPU each step's gradient fills the whole batch.
    """
    states = [steps[0].new_zeros(len(steps[0]), weights[1].shape[1])]
    for step in steps:
        states.append(torch.gru_cell(step, states[-1][: len(step)], *weights))
    return states[1:]


def _step_by_step(positions: Tensor) -> tuple[Tensor, Tensor]:
    """The cells by position, and within a position those of longer segments first.

    [cells] -> that order [cells], and the number of segments that reach each position [longest].
    """
    segments = (positions == 0).cumsum(dim=0) - 1
    by_length = segments.bincount()[segments].argsort(descending=True, stable=True)
    return by_length[positions[by_length].argsort(stable=True)], positions.bincount()
