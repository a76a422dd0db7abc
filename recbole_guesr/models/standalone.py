"""What a model adds to RecBole's checkpoint, so that the file can recommend without its data set."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import EvaluatorType

from recbole_guesr.data.interactions import Data
from recbole_guesr.data.splits import TRAIN
from recbole_guesr.host.checkpoints import load_checkpoint, save_checkpoint
from recbole_guesr.host.contract import is_stock
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.serving.model_file import FORMAT_VERSION, SECTION, data_entries


class Standalone(AbstractRecommender):
    """List it first among a model's bases, and call `keep_catalogue` from the constructor.

    The section travels in `other_parameter`, which every RecBole trainer saves.
    """

    finished = True
    """A run that will call `mark_finished` at its end sets this to False. RecBole's own runs never would."""

    def keep_catalogue(self, dataset: RowDataset) -> None:
        """Keep the ids and the whole histories, held-out rows included. They are saved, never scored."""
        self._catalogue = None
        if stands_alone(type(self), dataset):
            data, trained = Data(dataset.interactions, dataset.catalogue), dataset.parts == TRAIN
            self._catalogue = data_entries(data, dataset.item_num - 1, trained, dataset.filtered_out)
            self._catalogue["exclude_seen"] = dataset.config["exclude_seen"] is not False
            self._sizes = {"n_users": dataset.user_num, "n_items": dataset.item_num}

    def serving_state(self) -> dict[str, Any]:
        """All that scoring needs, as plain values and tensors. Its "family" chooses the scorer.

        A model with no scorer of its own is counted afresh from the rows, or built again from its class.
        """
        if getattr(self, "only_counts", False):
            return {"family": "counting"}
        return {"family": "recbole"} | self._sizes

    def other_parameter(self) -> dict[str, Any]:
        if self._catalogue is None:
            return super().other_parameter()
        # Our scorers know nothing of what a subclass changes.
        own = {"family": "own", "class_name": type(self).__name__} | self._sizes
        model = self.serving_state() if _is_shipped(type(self)) else own
        state = {"format_version": FORMAT_VERSION, "finished": self.finished, "saved_at": time.time()}
        return super().other_parameter() | {SECTION: state | self._catalogue | {"model": model}}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        super().load_other_parameter(para and {key: value for key, value in para.items() if key != SECTION})


class KeepsRows(Standalone):
    """Goes ahead of a model that knows nothing of `Standalone`."""

    def __init__(self, config: Config, dataset: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(config, dataset, *args, **kwargs)
        self.keep_catalogue(dataset)


def stands_alone(model_class: type, dataset: Dataset) -> bool:
    """Whether a model's file will hold all that the model can read: ids, ratings, times and the catalogue."""
    if not (issubclass(model_class, Standalone) and isinstance(dataset, RowDataset)):
        return False
    config = dataset.config
    if issubclass(model_class, KeepsRows) and config["eval_type"] == EvaluatorType.VALUE:
        return False  # it gives no lists, so its file need not hold the histories
    if _is_shipped(model_class):
        return not (config["selected_features"] or config["preload_weight"])
    # RecBole's own split keeps no exact times, and a scaled column is not what the file holds.
    if is_stock(config) or config["normalize_all"] or config["normalize_field"]:
        return False
    roles = [config[f"{role}_FIELD"] for role in ("USER_ID", "ITEM_ID", "RATING", "TIME")]
    # Loaders add fields of their own to `field2type`, so the columns are those of the rows.
    columns = {*getattr(dataset, "rows", dataset.inter_feat)} - {*roles, *(config["val_interval"] or ())}
    return dataset.feat_name_list == ["inter_feat"] and not columns


def rows_digest(dataset: Dataset) -> str:
    """A hash of all that a model can read from a dataset that is not yet built, numbering included."""
    tokens = {field: each.tolist() for field, each in dataset.field2id_token.items()}
    digest = hashlib.sha256(json.dumps(tokens, sort_keys=True).encode())
    for name in dataset.feat_name_list:
        table = getattr(dataset, name)
        for field in sorted(table):
            digest.update(dataset._dataframe_to_interaction(table[[field]])[field].contiguous().numpy())
    return digest.hexdigest()


def mark_finished(path: str | Path) -> None:
    """Record in a file that stands alone that its run has ended. A copy of the file keeps the mark."""
    checkpoint = load_checkpoint(path)
    checkpoint["other_parameter"][SECTION] |= {"finished": True, "saved_at": time.time()}
    save_checkpoint(checkpoint, path)


def _is_shipped(model_class: type) -> bool:
    return model_class.__module__.startswith(("recbole_guesr.", "recbole.model."))
