"""Any RecBole model, built again from the settings and weights in a file, and asked as evaluation asks it."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import ModelType
from torch import Tensor, nn

from recbole_guesr.data.queries import Queries, concatenated_ranges
from recbole_guesr.errors import UserError
from recbole_guesr.loaders.ranking import SCORES_PER_BLOCK
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.models.stored import stored_config, stored_dataset
from recbole_guesr.serving.model_file import ModelFile


def from_rows(file: ModelFile, model_class: type | None) -> "Restored":
    """The model in a file that stands alone. `model_class` is a user's own class, or else None."""
    config = stored_config(file.config, model_class)
    dataset = stored_dataset(config, file, file.model.get("n_users"), file.model.get("n_items"))
    return Restored(config, dataset, file.weights, file.other)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw as a run with this seed does, and leave the caller's random streams as they were."""
    streams = random.getstate(), np.random.get_state()  # noqa: NPY002 (RecBole draws from it)
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(streams[0])
        np.random.set_state(streams[1])  # noqa: NPY002


class Restored:
    """`dataset` is the model's training data set, from which many models derive a matrix.

    Attributes:
        reads_histories: whether a score follows from a history. Otherwise it follows from the user's number.
        asks_with_vectors: whether the scores follow from `queries` and `item_vectors`.
        item_vectors: [items, d]; None for a model that has no item table.
    """

    def __init__(
        self, config: Config, dataset: Any, weights: dict[str, Tensor], other: dict[str, Any]
    ) -> None:
        # Some models print as they are built, and the lists go to stdout.
        with seeded(config["seed"]), redirect_stdout(sys.stderr):
            self.model = model = config.model_class(config, dataset)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            raise WeightsDoNotFit(f"The file's weights do not fit {config['model']}: {error}") from error
        model.load_other_parameter(other)
        model.eval()
        self.config, self.dataset, self.transform = config, dataset, construct_transform(config)
        self.n_users, self.n_items = dataset.user_num, dataset.item_num
        self.reads_histories = model.type == ModelType.SEQUENTIAL
        self.asks_with_vectors = isinstance(model, PackedBase) and model.scores_by_queries
        self.item_vectors = _item_vectors(model, self.n_items)

    @torch.no_grad()
    def scores(self, queries: Queries) -> Tensor:
        """No history is empty. -> [n, items]."""
        blocks = torch.arange(len(queries)).split(max(SCORES_PER_BLOCK // self.n_items, 1))
        return torch.cat([self._scores(self._batch(queries[rows.numpy()])).float() for rows in blocks])

    @torch.no_grad()
    def queries(self, queries: Queries) -> Tensor:
        """The vectors that a packed model asks with. -> [interests, n, d]."""
        return self.model.queries(self._batch(queries))

    def _scores(self, batch: Interaction) -> Tensor:
        try:
            return self.model.full_sort_predict(batch).reshape(len(batch), -1)
        except NotImplementedError:
            items, scores = self.dataset.get_item_feature(), []
            for pairs in torch.arange(len(batch) * self.n_items).split(self.config["eval_batch_size"]):
                asked = {name: batch[name][pairs // self.n_items] for name in batch}
                offered = {name: items[name][pairs % self.n_items] for name in items}
                scores.append(self.model.predict(Interaction(asked | offered)).flatten())
            return torch.cat(scores).view(len(batch), -1)

    def _batch(self, queries: Queries) -> Interaction:
        columns = {self.dataset.uid_field: torch.from_numpy(queries.users)}
        if not self.reads_histories:
            return self.dataset.join(Interaction(columns))
        return self.transform(self.dataset, self.dataset.join(Interaction(columns | self._lists(queries))))

    def _lists(self, queries: Queries) -> dict[str, Tensor]:
        """RecBole's padded lists, and a blank target.

        An item that is not one of the user's rows gets each column's highest number, so the latest time.
        """
        starts, counts = self._offsets[queries.users], np.diff(queries.offsets)
        rows, stops = concatenated_ranges(starts, counts), self._offsets[queries.users + 1].repeat(counts)
        stored = self.dataset.rows[self.dataset.iid_field].numpy().take(rows, mode="clip")
        rows[(rows >= stops) | (stored != queries.items)] = -1
        items, lengths = self._padded(queries)
        places = self._padded(replace(queries, items=rows))[0]
        lists = {self.config["ITEM_LIST_LENGTH_FIELD"]: lengths}
        for name, filler in self._fillers.items():
            cells = self.dataset.rows[name][places]
            cells[places < 0] = filler
            cells[items == 0] = 0
            lists[name + self.config["LIST_SUFFIX"]] = items if name == self.dataset.iid_field else cells
            lists[name] = torch.zeros_like(cells[:, 0])
        return lists

    def _padded(self, queries: Queries) -> tuple[Tensor, Tensor]:
        width = self.config["MAX_ITEM_LIST_LENGTH"]
        cells, lengths = map(torch.from_numpy, queries.padded(width))
        return nn.functional.pad(cells, (0, width - cells.shape[1])), lengths

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.dataset.rows[self.dataset.uid_field].numpy().searchsorted(np.arange(self.n_users + 1))

    @cached_property
    def _fillers(self) -> dict[str, Any]:
        rows = self.dataset.rows
        names = [name for name in rows if name != self.dataset.uid_field]
        return {name: rows[name].amax(0) if rows[name].is_floating_point() else 0 for name in names}


class WeightsDoNotFit(UserError):
    """The class, or the data set, is not the one that was trained."""


def _item_vectors(model: Any, n_items: int) -> Tensor | None:
    if isinstance(model, PackedBase):
        return model.item_vectors().detach()
    table = getattr(getattr(model, "item_embedding", None), "weight", ())
    return table[:n_items].detach() if isinstance(table, Tensor) and len(table) >= n_items else None
