"""Read the part of a checkpoint that stands alone. Nothing in the file is ever run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recbole_guesr.data.interactions import Histories
from recbole_guesr.errors import UserError
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.models.standalone import FORMAT_VERSION, SECTION
from recbole_guesr.registration import register

_SERVED = "Files of GUESR, UserKNN, KMeansCF, PCAGAKM and GACF can recommend."


@dataclass(frozen=True)
class ModelFile:
    """User and item n have the ids `user_ids[n - 1]` and `item_ids[n - 1]`; number 0 is padding.

    `trained` says which entries of `histories.items` the model was trained on.
    """

    user_ids: list[str]
    item_ids: list[str]
    histories: Histories
    trained: np.ndarray
    model: dict[str, Any]

    def __post_init__(self) -> None:
        items, offsets = self.histories
        if not (
            len(offsets) == len(self.user_ids) + 2
            and offsets[0] == 0
            and offsets[-1] == len(items) == len(self.trained)
            and (np.diff(offsets) >= 0).all()
            and 0 < items.min() <= items.max() <= len(self.item_ids)
        ):
            raise ValueError("its histories do not fit its ids")


def read_model_file(path: Path) -> ModelFile:
    register()
    section = _section(path, load_checkpoint(path))
    if section["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} is a newer model file, of format version {section['format_version']}; this release "
            f"reads up to version {FORMAT_VERSION}. Upgrade recbole-guesr."
        )
    return ModelFile(
        user_ids=json.loads(section["user_ids"]),
        item_ids=json.loads(section["item_ids"]),
        histories=Histories(section["history_items"].numpy(), section["history_offsets"].numpy()),
        trained=section["history_trained"].numpy(),
        model=section["model"],
    )


def _section(path: Path, checkpoint: Any) -> dict[str, Any]:
    if not isinstance(checkpoint, dict) or not {"config", "state_dict"} <= checkpoint.keys():
        raise UserError(f"{path} is not a model file: `recbole-guesr train` did not save it. {_SERVED}")
    section = (checkpoint.get("other_parameter") or {}).get(SECTION)
    if section is None:
        raise UserError(
            f"{path} is a checkpoint of {checkpoint['config']['model']}, with no ids or histories. {_SERVED} "
            "RecBole's load_data_and_model opens this one, with its data set."
        )
    return section
