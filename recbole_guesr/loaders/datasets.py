"""Datasets that split the raw rows once, in the same way for general and sequential models."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.interaction import Interaction, cat_interactions
from recbole.utils import FeatureType
from scipy.sparse import csr_matrix
from torch import Tensor

from recbole_guesr.data.attributes import attribute_matrix
from recbole_guesr.data.future import order_in_visit, split_by_time
from recbole_guesr.data.interactions import Catalogue, Histories, Interactions
from recbole_guesr.data.queries import Queries, SplitRows
from recbole_guesr.data.splits import PHASES, TEST, TRAIN, UNUSED, VALID, split_rows, without_cold_users
from recbole_guesr.errors import UserError
from recbole_guesr.host.contract import is_stock
from recbole_guesr.loaders.prefixes import ChosenRows
from recbole_guesr.loaders.reading import LoadedDataset

# Fields of a held-out row, from which `queries_in` finds its whole history.
PHASE, LIVE_ROW = "query_phase", "query_live_row"


def queries_in(batch: Interaction, user_field: str, split: SplitRows) -> Queries:
    """The whole histories behind a batch. Rows that are not held out have the training rows."""
    users = batch[user_field].cpu().numpy()
    part = max(VALID, int(batch[PHASE][0])) if PHASE in batch else VALID
    return split.queries(
        users, part, batch[LIVE_ROW].cpu().numpy() if LIVE_ROW in batch else np.zeros_like(users)
    )


def take(rows: Interaction, index: np.ndarray | Tensor) -> Interaction:
    """`rows[index]`, without RecBole's detour through a Python list."""
    index = torch.as_tensor(index)
    return Interaction({name: rows[name][index] for name in rows})


class RowDataset(LoadedDataset):
    """The dataset of general models. `build` returns a copy for each phase, with `phase` and `inputs` set."""

    rows: Interaction
    """Every row, by user and then time."""
    parts: np.ndarray
    """TRAIN, VALID, TEST or UNUSED for each of `rows`."""
    phase: str
    inputs: Interaction
    """What a model may see, by user and then time: training rows, and validation rows too for the test.

    A column is copied from `rows` each time that it is read.
    """
    derived: dict[Any, Any]
    """What a loader has built from `inputs`, for its model to use too."""
    times: np.ndarray | None = None
    """The exact time of each of `rows`. RecBole's tensors hold float32, which merges nearby times."""

    @property
    def interactions(self) -> Interactions:
        """`rows`, as plain arrays."""
        users, items = (self.rows[field].numpy() for field in (self.uid_field, self.iid_field))
        ratings = self.rows.interaction.get(self.config["RATING_FIELD"])
        return Interactions(
            self.field2id_token[self.uid_field][1:].tolist(),
            users,
            items,
            np.arange(len(users)) if self.times is None else self.times,
            None if ratings is None else ratings.numpy(),
        )

    @cached_property
    def catalogue(self) -> Catalogue:
        """The items of `rows` by their numbers, and then those that have no row."""
        return self.read_catalogue()

    @property
    def split_rows(self) -> SplitRows:
        if SplitRows not in self.derived:
            self.derived[SplitRows] = SplitRows(
                self.interactions, self.parts, self.config["protocol"] == "future"
            )
        return self.derived[SplitRows]

    def known_items(self, listed: bool = False) -> np.ndarray:
        """Which items may be recommended after `inputs`: under `future`, those with a row. -> [1 + items].

        `listed` adds those with a title or a category, if the catalogue also has items that never get a row.
        A list of only those that do would tell the future.
        """
        known = np.arange(self.item_num) > 0
        if self.config["protocol"] == "future":
            known = np.bincount(self.inputs[self.iid_field].numpy(), minlength=self.item_num) > 0
        if not (listed and self.config.own_table) or len(self.catalogue.ids) < self.item_num:
            return known
        described = np.array(
            [False, *map(any, zip(self.catalogue.titles, self.catalogue.categories, strict=True))]
        )
        described[: self.item_num] |= known
        return described

    def histories(self) -> Histories:
        """The items of `inputs`."""
        users, items = (self.rows[field].numpy() for field in (self.uid_field, self.iid_field))
        offsets = np.searchsorted(users[self._is_input], np.arange(self.user_num + 1))
        return Histories(items[self._is_input], offsets)

    def item_attributes(self) -> csr_matrix | None:
        """[items, values] of 0/1 from the .item file; None without an attribute."""
        return attribute_matrix(self.catalogue, self.item_num)

    def pairs(self, rows: Interaction) -> csr_matrix:
        """[users, items], true where `rows` holds the pair."""
        users, items = rows[self.uid_field].numpy(), rows[self.iid_field].numpy()
        return csr_matrix((np.ones(len(users), bool), (users, items)), shape=(self.user_num, self.item_num))

    def queries(self, users: np.ndarray, live_rows: np.ndarray | None = None) -> "RowDataset":
        """A dataset of one row for each user, holding a model's input and no target.

        Where `live_rows` is not 0, the input is every one of `rows` before that one, in place of `inputs`.
        """
        live = np.zeros(len(users), np.int64) if live_rows is None else live_rows
        rows = {self.uid_field: torch.as_tensor(users), LIVE_ROW: torch.as_tensor(live)}
        return self.copy(self._held_out_rows(Interaction(self._blank_targets(len(users)) | rows)))

    def build(self) -> list["RowDataset"]:
        if is_stock(self.config):
            splits = super().build()
            self._attach_stock_inputs(splits)
            return splits
        if not hasattr(self, "rows"):
            self._split_raw_rows()
        train, valid, test = map(self._phase, (TRAIN, VALID, TEST))
        # A saved model is rebuilt on this, and many models derive a matrix from its rows.
        last = self.config.last_trained_part
        return [train if last == TRAIN else train.trained_on(self.parts <= last), valid, test]

    def trained_on(self, chosen: np.ndarray) -> "RowDataset":
        """A training dataset of those of `rows` where `chosen` is true."""
        split = self.copy(None)
        split.parts = np.where(chosen, TRAIN, UNUSED)
        split = split._phase(TRAIN)
        split.derived[SplitRows] = self.split_rows  # what a query may see stays as it is
        return split

    def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        """Number users and items in sorted order, so that no id depends on where a held-out row stands."""
        if (
            not remap_list
            or is_stock(self.config)
            or remap_list[0][1] not in (self.uid_field, self.iid_field)
        ):
            super()._remap(remap_list)
            return
        (table, field, kind), *others = remap_list
        codes, tokens = pd.factorize(table[field])  # so that RecBole looks up each id once, not once a row
        first, distinct = (
            pd.DataFrame({field: each}, dtype=object) for each in (sorted(tokens.tolist()), tokens.tolist())
        )
        super()._remap([(first, field, kind), (distinct, field, kind), *others])
        table[field] = distinct[field].to_numpy()[codes]

    def _remap_ID_all(self) -> None:
        if self.time_field is None:
            self.times = np.arange(len(self.inter_feat))
        elif self.field2type.get(self.time_field) == FeatureType.FLOAT:
            self.times = self.inter_feat[self.time_field].to_numpy()
        super()._remap_ID_all()

    @cached_property
    def raw_parts(self) -> np.ndarray:
        """The part of each row, in the order of the file."""
        users, times = self.inter_feat[self.uid_field].to_numpy(), self.checked_times()
        if self.config["protocol"] == "future":
            return split_by_time(
                times, self.config["valid_from"], self.config["test_from"], self.config["fold"]
            )
        if self.benchmark_filename_list is None:
            parts = split_rows(users, times, self.config["eval_args"], self.config["split_seed"])
        else:
            parts = np.repeat([TRAIN, VALID, TEST], self.file_size_list)
        if (parts == TRAIN).all():
            raise UserError(
                f"No user of {self.dataset_name} has enough rows for protocol={self.config['protocol']}: "
                "training, validation and test need one each."
            )
        return without_cold_users(users, parts)

    def _split_raw_rows(self) -> None:
        users, items = (self.inter_feat[field].to_numpy() for field in (self.uid_field, self.iid_field))
        times = self.checked_times()
        ties = [order_in_visit(users, items)] if self.config["protocol"] == "future" else []
        order = np.lexsort((*ties, times, users))
        self.parts = self.raw_parts[order]
        del self.raw_parts
        LoadedDataset._change_feat_format(self)
        self._drop_unused_col()
        self.rows, self.times = take(self.inter_feat, order), times[order]
        self.inputs = self.rows
        self._train_on_inputs()

    def checked_times(self) -> np.ndarray:
        if self.config["protocol"] == "ratings" and self.label_field not in self.inter_feat:
            raise UserError(
                f"{self.dataset_name} has no {self.label_field} column, which protocol=ratings needs."
            )
        if self.times is not None:
            return self.times
        if self._needs_time():
            raise UserError(
                f"{self.dataset_name}.inter has no column {self.time_field}:float, and the run needs one. "
                "Name the column with --TIME_FIELD, or give --TIME_FIELD=None if file order is time order."
            )
        return np.arange(len(self.inter_feat))

    def _needs_time(self) -> bool:
        eval_args = self.config["eval_args"]
        return self.benchmark_filename_list is None and (
            eval_args["order"] == "TO" or "TS" in eval_args["split"]
        )

    def _phase(self, part: int) -> "RowDataset":
        split = self.copy(None)
        split._enter(part)
        if part == TRAIN:
            split._train_on_inputs()
        else:
            split.inter_feat = split._held_out_rows(take(self.rows, np.flatnonzero(self.parts == part)))
        return split

    def _enter(self, part: int) -> None:
        self.phase, self.derived, self._is_input = PHASES[part], {}, self.parts < max(part, VALID)
        self.inputs = ChosenRows(self.rows, self._is_input)

    def _train_on_inputs(self) -> None:
        self.inter_feat = Interaction(dict(self.inputs.interaction))

    def _held_out_rows(self, rows: Interaction) -> Interaction:
        phase = torch.tensor(PHASES.index(self.phase), dtype=torch.int8).expand(len(rows))
        return Interaction(rows.interaction | {PHASE: phase})

    def _blank_targets(self, count: int) -> dict[str, Tensor]:
        return {}

    def _attach_stock_inputs(self, splits: list["RowDataset"]) -> None:
        """Give RecBole's own splits what `_phase` gives ours."""
        rows, parts = self._stock_rows(splits)
        for part, split in enumerate(splits):
            split.rows, split.parts, split.times = rows, parts, None
            split._enter(part)

    def _stock_rows(self, splits: list["RowDataset"]) -> tuple[Interaction, np.ndarray]:
        rows = cat_interactions([split.inter_feat for split in splits])
        order = rows[self.uid_field].argsort(stable=True)
        return take(rows, order), np.repeat([TRAIN, VALID, TEST], [len(split) for split in splits])[
            order.numpy()
        ]
