"""What a model adds to RecBole's checkpoint, so that the file can recommend without its data set."""

import json
from typing import Any

import torch
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_guesr.data.splits import TRAIN
from recbole_guesr.loaders.datasets import RowDataset

SECTION = "model_file"
# docs/serving.md describes the format. Raise this when an existing entry changes its meaning.
FORMAT_VERSION = 1


class Standalone(AbstractRecommender):
    """List it first among a model's bases, and call `keep_catalogue` from the constructor.

    The section travels in `other_parameter`, which every RecBole trainer saves.
    """

    def keep_catalogue(self, dataset: RowDataset) -> None:
        """Keep the ids and the whole histories, held-out rows included. They are saved, never scored."""
        users = dataset.rows[dataset.uid_field]
        self._catalogue = {
            # One string loads many times faster, weights-only, than a list of a million.
            "user_ids": json.dumps(dataset.field2id_token[dataset.uid_field][1:].tolist()),
            "item_ids": json.dumps(dataset.field2id_token[dataset.iid_field][1:].tolist()),
            "history_items": dataset.rows[dataset.iid_field].int(),
            "history_offsets": torch.searchsorted(users, torch.arange(dataset.user_num + 1)),
            "history_trained": torch.from_numpy(dataset.parts == TRAIN),
        }

    def serving_state(self) -> dict[str, Any]:
        """All that scoring needs, as plain values and tensors. Its "family" chooses the scorer."""
        raise NotImplementedError

    def other_parameter(self) -> dict[str, Any]:
        section = {"format_version": FORMAT_VERSION, **self._catalogue, "model": self.serving_state()}
        return super().other_parameter() | {SECTION: section}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para and {key: value for key, value in para.items() if key != SECTION})
