"""What a model adds to RecBole's checkpoint, so that the file can recommend without its data set."""

import time
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender

from recbole_guesr.data.interactions import Data
from recbole_guesr.data.splits import TRAIN
from recbole_guesr.host.checkpoints import load_checkpoint, save_checkpoint
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.restored import Restored
from recbole_guesr.serving.model_file import FORMAT_VERSION, SECTION, data_entries


class Standalone(AbstractRecommender):
    """List it first among a model's bases, and call `keep_catalogue` from the constructor.

    The section travels in `other_parameter`, which every RecBole trainer saves.
    """

    finished = True
    """A run that will call `mark_finished` at its end sets this to False. RecBole's own runs never would."""

    def keep_catalogue(self, dataset: RowDataset) -> None:
        """Keep the ids and the whole histories, held-out rows included. They are saved, never scored."""
        data, trained = Data(dataset.interactions, dataset.catalogue), dataset.parts == TRAIN
        self._catalogue = data_entries(data, dataset.item_num - 1, trained, dataset.filtered_out)
        self._catalogue["exclude_seen"] = dataset.config["exclude_seen"] is not False

    @classmethod
    def restore(cls, *stored: Any) -> Restored:
        """The model in a file, for `load(path, model_class=cls)`. `stored` is what `Restored` takes."""
        return Restored(cls, *stored)

    def serving_state(self) -> dict[str, Any]:
        """All that scoring needs, as plain values and tensors. Its "family" chooses the scorer."""
        raise NotImplementedError

    def other_parameter(self) -> dict[str, Any]:
        # Our scorers know nothing of what a subclass changes.
        is_ours = type(self).__module__.startswith("recbole_guesr.")
        model = self.serving_state() if is_ours else {"family": "own", "class_name": type(self).__name__}
        state = {"format_version": FORMAT_VERSION, "finished": self.finished, "saved_at": time.time()}
        return super().other_parameter() | {SECTION: state | self._catalogue | {"model": model}}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para and {key: value for key, value in para.items() if key != SECTION})


def mark_finished(path: str | Path) -> None:
    """Record in a `Standalone` model's file that its run has ended. A copy of the file keeps the mark."""
    checkpoint = load_checkpoint(path)
    checkpoint["other_parameter"][SECTION] |= {"finished": True, "saved_at": time.time()}
    save_checkpoint(checkpoint, path)
