"""`updated`: from a model file and some tables to the next model file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from recbole_guesr.conversion.later import as_known
from recbole_guesr.conversion.reading import PathOrFrame
from recbole_guesr.errors import UserError
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.serving.ids import IdMap, Ids, as_texts, listing
from recbole_guesr.serving.model_file import ModelFile, data_entries
from recbole_guesr.updating.families import Carried, carry_over, check_family
from recbole_guesr.updating.merging import Merged, merge
from recbole_guesr.updating.tables import read_tables


class Update(NamedTuple):
    """The new model, and a few lines for a person on what was read and what changed."""

    file: ModelFile
    summary: str


def updated(
    file: ModelFile,
    rows: PathOrFrame | None = None,
    items: PathOrFrame | None = None,
    *,
    epochs: int = 0,
    forget: Ids | None = None,
    forget_listed: Sequence[str] | None = None,
    **options: Any,
) -> Update:
    """`Recommender.update` explains the arguments. `file` stays as it is.

    `forget_listed` is a list that may be given every night, so a warning must not log who is on it.
    """
    if isinstance(epochs, bool) or not isinstance(epochs, Integral) or epochs < 0:
        raise UserError(f"epochs={epochs!r}: it should be a whole number, 0 or more.")
    has_table = rows is not None or items is not None
    if not has_table and forget is None and forget_listed is None and not epochs:
        raise UserError("There is nothing to do. Give new rows, items, users to forget, or epochs.")
    floats = IdMap("user", file.user_ids, file.id_types.get("user")).floats
    leaving = [] if forget is None else as_texts(forget, "forget", floats=floats)
    check_family(file, bool(leaving or forget_listed), epochs)
    tables = read_tables(file, rows, items, options)
    users = {*file.user_ids, *(tables.rows.interactions.user_ids if tables.rows else ())}
    leaving = _known_leavers(leaving, forget_listed or [], users)

    merged = merge(file, None if tables.is_repeat else tables.rows, tables.items, tables.timed, leaving)
    if not len(merged.data.interactions):
        raise UserError("That would forget every user, and leave no model.")
    changes = _changes(file, merged, len(tables.rows.interactions) if tables.rows else 0)
    # A job that is run twice must not train twice.
    if not changes and (not epochs or (has_table and file.trained.all())):
        return Update(file, "\n".join([*tables.lines, "There is nothing new, so the model stays as it is."]))
    noted, carried = replace(file, config=file.config | {"reading": tables.reading}), carry_over(file, merged)
    if epochs:
        from recbole_guesr.updating.training import train_further  # imports RecBole

        carried = train_further(_assembled(replace(noted, reranker=None), merged, carried), epochs)
        changes.append(f"Epochs of training: {epochs:,}")
    return Update(_assembled(noted, merged, carried), "\n".join([*tables.lines, *changes]))


def _known_leavers(named: Sequence[str], listed: Sequence[str], users: set[str]) -> list[str]:
    named, listed = ([as_known(each, users) for each in ids] for ids in (named, listed))
    if unknown := [each for each in named if each not in users]:
        warnings.warn(f"There is no user {listing(unknown)} to forget in this model.", stacklevel=4)
    if absent := set(listed) - users:
        warnings.warn(f"Of the listed users to forget, this model lacks {len(absent):,}.", stacklevel=4)
    return [*named, *listed]


def _changes(file: ModelFile, merged: Merged, n_read: int) -> list[str]:
    """A sentence for each kind of change; none if the model has everything already."""
    before, now, n_added = file.catalogue(), merged.data.catalogue, int(merged.added.sum())
    old_items, n_kept = set(before.ids), np.count_nonzero(merged.former_users)
    old_texts = set(zip(*vars(before).values(), strict=True))
    changed = [
        each[0] in old_items for each in zip(*vars(now).values(), strict=True) if each not in old_texts
    ]
    n_filtered = len(merged.filtered_out.items) - len(file.filtered_out.items)
    counts = {
        "New rows": n_added,
        "New users": len(merged.former_users) - 1 - n_kept,
        "New items": changed.count(False),
        "Items with a new title or categories": changed.count(True),
        "Rows that the rating filter dropped": max(n_filtered, 0),
        "Users forgotten": len(file.user_ids) - n_kept,
    }
    if any(counts.values()):
        counts["Rows that were skipped"] = n_read - n_added - max(n_filtered, 0)
    return [f"{name}: {count:,}" for name, count in counts.items() if count]


def _assembled(file: ModelFile, merged: Merged, carried: Carried) -> ModelFile:
    """`file` with other rows and another model. Its ranker keeps its weights, and weighs new counts."""
    data, reranker = merged.data, file.reranker
    entries = data_entries(data, merged.n_with_rows, carried.trained, merged.filtered_out)
    if file.times is None:
        entries["history_times"] = None
    if reranker:
        reranker = Reranker.of(
            data.interactions,
            data.catalogue,
            reranker.ranker,
            candidates=np.arange(len(data.catalogue.ids) + 1) > 0,
            vectors=carried.vectors,
            visits=reranker.counts.visits,
            ids_only=file.settings["ids_only"],
            exclude_seen=reranker.hidden.seen,
        )
    return ModelFile.of(
        file.section | entries | {"model": carried.model},
        reranker,
        settings=file.settings,
        config=file.config,
        weights=carried.weights,
        other=carried.other,
    )
