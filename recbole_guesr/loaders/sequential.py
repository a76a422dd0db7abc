"""The dataset of sequential models."""

from functools import cached_property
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

    @cached_property
    def inter_feat(self) -> Any:
        """The training rows, made when they are first read, which packed training never does."""
        return self._training_rows(Interaction(dict(self.inputs.interaction)))

    def build(self) -> list[RowDataset]:
        self.max_item_list_len = self.config["MAX_ITEM_LIST_LENGTH"]  # which may have been `auto` until now
        return super().build()

    def __getitem__(self, index: Any, join: bool = True) -> Interaction:
        rows = self.inter_feat[index].padded()
        return self.join(rows) if join else rows

    def _blank_targets(self, count: int) -> dict[str, Tensor]:
        return {name: each.new_zeros(count, *each.shape[1:]) for name, each in self.rows.interaction.items()}

    def data_augmentation(self) -> None:
        """Under `protocol=recbole`: the rows that RecBole makes, in its order."""
        self._check_field("uid_field", "time_field")
        self.checked_times()
        self.sort(by=[self.uid_field, self.time_field])
        self.inputs = self.rows = self.inter_feat
        self._train_on_inputs()

    def _benchmark_presets(self) -> None:
        """The files hold raw rows; RecBole's own class reads those that hold ready-made prefixes."""

    def _needs_time(self) -> bool:
        return self.benchmark_filename_list is None

    def _train_on_inputs(self) -> None:
        users = self.inputs[self.uid_field]
        if not (users[1:] == users[:-1]).any():
            raise UserError(
                f"No user of {self.dataset_name} has two training rows, so there is nothing to learn."
            )
        if self.item_list_length_field not in self.field2type:
            self._aug_presets()
        del self.inter_feat

    def _training_rows(self, rows: Interaction) -> PrefixRows:
        """Every row but each user's first is a target."""
        users = rows[self.uid_field]
        return self._prefixes(None, rows, (users[1:] == users[:-1]).nonzero().flatten() + 1)

    def _held_out_rows(self, rows: Interaction) -> PrefixRows:
        """Every held-out row of a user has the same input, the user's `inputs`, unless it is live."""
        if PrefixRows not in self.derived:
            self.derived[PrefixRows] = self._input_ends()
        rows, (history, ends) = super()._held_out_rows(rows), self.derived[PrefixRows]
        ends = ends[rows[self.uid_field]]
        if LIVE_ROW in rows:  # then the parts are periods, so `history` is all the rows
            ends = rows[LIVE_ROW].where(rows[LIVE_ROW] > 0, ends)
        return self._prefixes(rows, history, ends)

    def _input_ends(self) -> tuple[Interaction, Tensor]:
        """Rows in which each user's begin with their `inputs`, and where those end. Mostly `rows` will do."""
        users, history = self.rows[self.uid_field].numpy(), self.rows
        if ((self._is_input[1:] > self._is_input[:-1]) & (users[1:] == users[:-1])).any():
            history = Interaction(dict(self.inputs.interaction))
        starts = torch.searchsorted(history[self.uid_field], torch.arange(self.user_num))
        return history, starts + torch.from_numpy(np.bincount(users[self._is_input], minlength=self.user_num))

    def _prefixes(self, targets: Interaction | None, history: Interaction, ends: Tensor) -> PrefixRows:
        """With no `targets`, they are the rows of `history` at `ends`."""
        users = history[self.uid_field][ends] if targets is None else targets[self.uid_field]
        starts = torch.searchsorted(history[self.uid_field], users)
        lengths = (ends - starts).clamp(max=self.max_item_list_len)
        suffix = self.config["LIST_SUFFIX"]
        columns = {name + suffix: history[name] for name in history if name != self.uid_field}
        lists = PaddedLists(columns, ends, lengths, self.max_item_list_len)
        own, following = ({}, dict(history.interaction)) if targets is None else (targets.interaction, {})
        return PrefixRows(own | {self.item_list_length_field: lengths}, lists, following)

    def _stock_rows(self, splits: list[RowDataset]) -> tuple[Interaction, np.ndarray]:
        parts = np.full(len(self.rows), TRAIN)
        for part, split in enumerate(splits):
            parts[split.inter_feat.lists.ends.numpy()] = part
        return self.rows, parts
