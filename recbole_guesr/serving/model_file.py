"""The section of a checkpoint that stands alone: writing it, and reading it back."""

import json
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from recbole_guesr.data.interactions import Catalogue, Data, Histories, Interactions
from recbole_guesr.errors import UserError
from recbole_guesr.migration import migrated, migrated_section
from recbole_guesr.serving.archive import read_archive
from recbole_guesr.serving.stand_ins import StandIn, revived
from recbole_guesr.settings.literals import plain

if TYPE_CHECKING:
    from recbole_guesr.evidence.stored import Reranker

SECTION, EVIDENCE = "model_file", "evidence"
# docs/guides/recommending.md describes the format. To raise this, add a step to `migrated_section`.
FORMAT_VERSION = 2
# The families that are scored by their own class, from weights whose meaning only that class knows.
BY_CLASS = ("own", "recbole")
# The values of RecBole's ModelType.CONTEXT and ModelType.DECISIONTREE, and of EvaluatorType.VALUE.
_OF_ROWS, _BY_VALUE = (3, 6), 2

Checkpoint = dict[str, Any]
Section = dict[str, Any]


def data_entries(data: Data, n_items: int, trained: np.ndarray, filtered_out: Histories) -> dict[str, Any]:
    """The entries that no epoch changes. The first `n_items` of the catalogue are those that are scored."""
    rows, catalogue = data.interactions, data.catalogue
    described = json.dumps([catalogue.ids[n_items:], catalogue.titles, catalogue.categories])
    arrays = {
        "catalogue": np.frombuffer(bytearray(zlib.compress(described.encode(), 1)), np.uint8),
        "history_items": rows.items.astype(np.int32),
        "history_offsets": rows.histories().offsets,
        "history_times": rows.times,
        "history_ratings": rows.ratings,
        "history_trained": trained,
        "filtered_items": filtered_out.items.astype(np.int32),
        "filtered_offsets": filtered_out.offsets,
    }
    # One string loads many times faster than a list of a million.
    ids = {"user_ids": json.dumps(rows.user_ids), "item_ids": json.dumps(catalogue.ids[:n_items])}
    return ids | {name: None if each is None else torch.from_numpy(each) for name, each in arrays.items()}


@dataclass(frozen=True)
class ModelFile:
    """User and item n have the ids `user_ids[n - 1]` and `item_ids[n - 1]`; number 0 is padding.

    Attributes:
        n_with_rows: how many of the items have a row. Only a file with evidence has others, after those.
        histories, times: every row's item and time. `trained` says which rows the model was trained on.
        filtered_out: the items of each user's rows that a filter dropped.
        model: what the model's `serving_state` gave.
        reranker: the evidence, or None.
        settings, weights, other: the checkpoint's config, state dict and other parameters.
        section: every entry, as it is stored.
        config: the attributes of the checkpoint's Config, as they are stored.
    """

    user_ids: list[str]
    item_ids: list[str]
    n_with_rows: int
    histories: Histories
    times: np.ndarray | None
    trained: np.ndarray
    filtered_out: Histories
    model: dict[str, Any]
    reranker: "Reranker | None"
    settings: dict[str, Any]
    weights: dict[str, Tensor]
    other: dict[str, Any]
    section: dict[str, Any]
    config: dict[str, Any]

    def __post_init__(self) -> None:
        for items, offsets in (self.histories, self.filtered_out):
            if not (
                len(offsets) == len(self.user_ids) + 2
                and offsets[0] == 0
                and offsets[-1] == len(items)
                and (np.diff(offsets) >= 0).all()
                and 0 < items.min(initial=1) <= items.max(initial=1) <= self.n_with_rows
                and len(self.trained) == len(self.histories.items)
                and (self.times is None or self.times.shape == self.trained.shape)
            ):
                raise ValueError("its histories do not fit its ids")
        if self.reranker and len(self.reranker.counts.rows) != len(self.item_ids) + 1:
            raise ValueError("its evidence does not fit its ids")

    @classmethod
    def of(cls, section: dict[str, Any], reranker: "Reranker | None", **checkpoint: Any) -> "ModelFile":
        """From a section in the present format. `checkpoint` is the settings, config, weights and other."""
        item_ids = json.loads(section["item_ids"])
        added = _described(section)[0] if reranker and len(reranker.counts.rows) > len(item_ids) + 1 else []
        return cls(
            user_ids=json.loads(section["user_ids"]),
            item_ids=item_ids + added,
            n_with_rows=len(item_ids),
            times=_array(section["history_times"]),
            reranker=reranker,
            histories=Histories(section["history_items"].numpy(), section["history_offsets"].numpy()),
            trained=section["history_trained"].numpy(),
            filtered_out=Histories(section["filtered_items"].numpy(), section["filtered_offsets"].numpy()),
            model=section["model"],
            section=section,
            **checkpoint,
        )

    @property
    def id_types(self) -> dict[str, str]:
        """The dtypes, by name, of the "user" and "item" columns of a DataFrame. {} for any other source."""
        return (self.config.get("reading") or {}).get("id_types", {})

    def rows(self) -> Interactions:
        items, offsets = self.histories
        users = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
        times = np.arange(len(items)) if self.times is None else self.times
        ratings = _array(self.section["history_ratings"])
        return Interactions(self.user_ids, users, items.astype(np.int64), times, ratings)

    def catalogue(self) -> Catalogue:
        """Plain lists do not need it, so it is unpacked only here."""
        ids = self.item_ids[: self.n_with_rows]
        added, titles, categories = _described(self.section) or ([], [""] * len(ids), [()] * len(ids))
        return Catalogue(ids + added, titles, list(map(tuple, categories)))

    def data(self) -> Data:
        return Data(self.rows(), self.catalogue())


def _array(tensor: Tensor | None) -> np.ndarray | None:
    return None if tensor is None else tensor.numpy()


def _described(section: dict[str, Any]) -> Any:
    """The ids of the items without rows, every item's title, and its categories; None in a format 1 file."""
    return None if section["catalogue"] is None else json.loads(zlib.decompress(section["catalogue"].numpy()))


def read_model_file(path: Path, mapped: bool = True) -> ModelFile:
    checkpoint, section = read_checkpoint(path, mapped=mapped)
    if section is None:
        raise UserError(f"{path} holds no ids or rows. Open it with its data set: load(path, dataset=...).")
    return model_file_of(path, checkpoint, section)


def model_file_of(path: Path, checkpoint: Checkpoint, section: Section) -> ModelFile:
    if not section["finished"]:
        warnings.warn(
            f"{path} is the best model so far of a run that had not finished: it was stopped, or is still "
            "going. `recbole-guesr train --resume=FOLDER` finishes a stopped run.",
            stacklevel=3,
        )
    other, reranker = checkpoint["other_parameter"], None
    if other.get(EVIDENCE) is not None:
        with warnings.catch_warnings():  # importing scipy adds filters
            from recbole_guesr.evidence.stored import Reranker  # imports numba

        reranker = Reranker.from_stored(other[EVIDENCE])
    return ModelFile.of(
        section,
        reranker,
        settings=checkpoint["config"],
        config=checkpoint["config_state"],
        weights=checkpoint["state_dict"],
        other=other_parameters(checkpoint),
    )


class NotServed(UserError):
    """A whole file that gives no lists."""


def read_checkpoint(
    path: Path, verify: bool = True, mapped: bool = True
) -> tuple[Checkpoint, Section | None]:
    """The checkpoint, with its settings as a plain dict; and its section, if any, in the present format."""
    checkpoint = read_archive(path, verify, mapped)
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("config"), StandIn):
        raise NotServed(f"{path} is not a model file: neither `recbole-guesr train` nor RecBole saved it.")
    stored = checkpoint["config"].state
    checkpoint["config_state"] = state = plain(revived(stored))
    checkpoint["config"] = settings = {"protocol": "recbole"} | migrated(state["final_config_dict"])
    if isinstance(stored.get("model_class"), type):  # only RecBole itself saves that
        state["own_class"] = not stored["model_class"].__module__.startswith("recbole.model.")
    checkpoint["other_parameter"] = checkpoint.get("other_parameter") or {}
    section = checkpoint["other_parameter"].get(SECTION)
    if section is None and (settings["MODEL_TYPE"] in _OF_ROWS or settings["eval_type"] == _BY_VALUE):
        raise NotServed(
            f"{path} cannot recommend: its {settings['model']} predicts a given row's label or rating, and "
            "does not rank items. RecBole's load_data_and_model opens it."
        )
    if section is not None and section["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} is a newer model file, of format version {section['format_version']}; this release "
            f"reads up to version {FORMAT_VERSION}. Upgrade recbole-guesr."
        )
    return checkpoint, section and migrated_section(checkpoint, section, path)


def other_parameters(checkpoint: Checkpoint) -> dict[str, Any]:
    """Those that are the model's own."""
    other = checkpoint["other_parameter"]
    return revived({key: value for key, value in other.items() if key not in (SECTION, EVIDENCE)})
