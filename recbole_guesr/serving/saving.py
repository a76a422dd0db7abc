"""Write a checkpoint, or a model file that was read, without RecBole."""

import time
from pathlib import Path
from typing import Any, NoReturn

import torch

from recbole_guesr.errors import UserError
from recbole_guesr.files import atomic_writer, remove_drafts
from recbole_guesr.serving.model_file import EVIDENCE, SECTION, ModelFile


class StoredConfig:
    """Stands where RecBole keeps its Config. That names a data set, whose ids the file has outgrown."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)

    def __getitem__(self, _key: str) -> NoReturn:
        raise UserError(
            "This file was saved by `update` or `save`, so its ids may not be those of its data set, and "
            "RecBole cannot open it. Use recbole_guesr.load."
        )


def save_checkpoint(state: dict[str, Any], path: str | Path) -> None:
    """`torch.save`, whole or not at all, in the one pickle protocol that loads weights-only."""
    with atomic_writer(path) as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # torch fails again while it closes the archive, which hides a full disk or a Ctrl-C.
            raise (error.__context__ or error) from None


def write_model_file(file: ModelFile, path: Path) -> None:
    """Whole or not at all. `path` may be the file that it was read from."""
    if file.model.get("needs_data"):
        raise UserError(f"{file.settings['model']} reads more than a model file holds. Keep its first file.")
    section = file.section | {"finished": True, "saved_at": time.time()}
    checkpoint = {
        "config": StoredConfig(file.config | {"final_config_dict": file.settings}),
        "state_dict": file.weights,
        "other_parameter": file.other
        | {SECTION: section, EVIDENCE: file.reranker and file.reranker.stored()},
    }
    try:
        remove_drafts(path)  # a killed run's may hold users who have been forgotten since
        save_checkpoint(checkpoint, path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. No file was changed.") from error
