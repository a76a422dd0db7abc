"""The dataset of sequential models."""

from typing import Any

import numpy as np
import torch
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_guesr.data.splits import TRAIN
from recbole_guesr.errors import UserError
from recbole_guesr.loaders.datasets import LIVE_ROW, RowDataset
from recbole_guesr.loaders.prefixes import PaddedLists, PrefixRows


class PrefixDataset(RowDataset, SequentialDataset):
    """Each row is a target with the padded prefix before it."""

    def build(self) -> list[RowDataset]:
        self.max_item_list_len = self.config["MAX_ITEM_LIST_LENGTH"]  # which may have been `auto` until now
        return super().build()

    def __getitem__(self, index: Any, join: bool = True) -> Interaction:
        rows = self.inter_feat[index].padded()
        return self.join(rows) if join else rows

    def _blank_targets(self, count: int) -> dict[str, Tensor]:
        return {
            name: each.new_zeros(count, *each.shape[1:]) for name, each in self.inputs.interaction.items()
        }

    def data_augmentation(self) -> None:
        """Under `protocol=recbole`: the rows that RecBole makes, in its order."""
        self._check_field("uid_field", "time_field")
        self.checked_times()
        self.sort(by=[self.uid_field, self.time_field])
        self.rows = self.inter_feat
        self.inter_feat = self._training_rows(self.rows)

    def _benchmark_presets(self) -> None:
        """The files hold raw rows; RecBole's own class reads those that hold ready-made prefixes."""

    def _needs_time(self) -> bool:
        return self.benchmark_filename_list is None

    def _training_rows(self, rows: Interaction) -> PrefixRows:
        """Every row but each user's first is a target."""
        users = rows[self.uid_field]
        ends = (users[1:] == users[:-1]).nonzero().flatten() + 1
        if not len(ends):
            raise UserError(
                f"No user of {self.dataset_name} has two training rows, so there is nothing to learn."
            )
        return self._prefixes(None, rows, ends)

    def _held_out_rows(self, rows: Interaction) -> PrefixRows:
        """Every held-out row of a user has the same input, the user's `inputs`, unless it is live."""
        rows, users = super()._held_out_rows(rows), rows[self.uid_field]
        ends = torch.searchsorted(self.inputs[self.uid_field], users, right=True)
        if LIVE_ROW not in rows or not rows[LIVE_ROW].any():
            return self._prefixes(rows, self.inputs, ends)
        # The parts are periods, so a user's inputs are the first of their rows.
        ends += torch.searchsorted(self.rows[self.uid_field], users) - torch.searchsorted(
            self.inputs[self.uid_field], users
        )
        return self._prefixes(rows, self.rows, rows[LIVE_ROW].where(rows[LIVE_ROW] > 0, ends))

    def _prefixes(self, targets: Interaction | None, history: Interaction, ends: Tensor) -> PrefixRows:
        """With no `targets`, they are the rows of `history` at `ends`."""
        users = history[self.uid_field][ends] if targets is None else targets[self.uid_field]
        starts = torch.searchsorted(history[self.uid_field], users)
        lengths = (ends - starts).clamp(max=self.max_item_list_len)
        suffix = self.config["LIST_SUFFIX"]
        columns = {name + suffix: history[name] for name in history if name != self.uid_field}
        if self.item_list_length_field not in self.field2type:
            self._aug_presets()
        lists = PaddedLists(columns, ends, lengths, self.max_item_list_len)
        own, following = ({}, dict(history.interaction)) if targets is None else (targets.interaction, {})
        return PrefixRows(own | {self.item_list_length_field: lengths}, lists, following)

    def _stock_rows(self, splits: list[RowDataset]) -> tuple[Interaction, np.ndarray]:
        parts = np.full(len(self.rows), TRAIN)
        for part, split in enumerate(splits):
            parts[split.inter_feat.lists.ends.numpy()] = part
        return self.rows, parts
