"""What each kind of model holds for its users and items, carried over to their new numbers."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from recbole_guesr.data.attributes import attribute_values
from recbole_guesr.errors import UserError
from recbole_guesr.evidence import text
from recbole_guesr.graph.settings import ContrastSettings
from recbole_guesr.neighbours.matrix import rating_matrix, squared_norms
from recbole_guesr.serving.model_file import BY_CLASS, ModelFile
from recbole_guesr.settings.base import read_settings
from recbole_guesr.updating.merging import Merged

# GUESR's constructor counts these from the rows, and old counts would keep a forgotten user's.
_COUNTED = ("graph_layer.", "attribute_layer.values", "attribute_layer.shares")


class Carried(NamedTuple):
    """The fields of those names in a `ModelFile`, and the vectors that its evidence scores with, if any."""

    model: dict[str, Any]
    weights: dict[str, Tensor]
    other: dict[str, Any]
    trained: NDArray
    vectors: Tensor | None = None


def check_family(file: ModelFile, forgets: bool, epochs: int) -> None:
    """Refuse what this kind of model cannot do, before any table is read."""
    family, name = file.model["family"], file.settings["model"]
    if file.model.get("needs_data"):
        raise UserError(
            f"{name} reads features that only its data set holds. Train it again on the new rows."
        )
    if forgets and family in BY_CLASS:
        raise UserError(
            f"{name} cannot forget a user, because its weights may hold theirs under any name. "
            "Train it again without their rows."
        )
    if epochs and family in ("knn", "counting"):
        raise UserError(f"{name} has no weights to train, and takes in new rows as it is. Leave out epochs.")
    if epochs and family == "own":
        raise UserError(f"A class of your own, such as {name}, cannot go on training. Leave out epochs.")


def carry_over(file: ModelFile, merged: Merged) -> Carried:
    """With no training."""
    family, every_row = file.model["family"], np.ones_like(merged.trained)
    if family == "guesr":
        return _guesr(file, merged)
    if family == "knn":
        return Carried(file.model | {"labels": _clusters(file, merged)}, {}, {}, every_row)
    if family == "counting":
        return Carried(file.model, {}, {}, every_row)
    vectors = file.reranker.vectors if file.reranker else None
    if vectors is not None:
        vectors = _item_vectors(vectors, merged, None)
    return Carried(file.model, file.weights, file.other, merged.trained, vectors)


def _guesr(file: ModelFile, merged: Merged) -> Carried:
    """The vectors that were learned stay as they are. A new user's is zero, as an unknown one's is."""
    size, settings = merged.n_with_rows + 1, read_settings(ContrastSettings, file.settings)
    graph = settings.graph(*merged.data.interactions.histories(), size)
    neighbours, weights = map(torch.from_numpy, graph.strongest(file.settings["graph_neighbours"]))
    vectors = _item_vectors(file.model["items"], merged, graph.edges)
    model = file.model | {
        "items": vectors,
        "users": _taken(file.model["users"], merged.former_users),
        "neighbours": neighbours,
        "neighbour_weights": weights,
        "buckets": _buckets(file.model["buckets"], vectors, merged),
    }
    state = {name: each for name, each in file.weights.items() if not name.startswith(_COUNTED)}
    formers = {
        "user_embedding.weight": merged.former_users,
        "item_embedding.weight": merged.former_items[:size],
    }
    if "attribute_layer.embedding.weight" in state:
        before = attribute_values(file.catalogue(), file.n_with_rows + 1)
        now = attribute_values(merged.data.catalogue, size)
        table = state["attribute_layer.embedding.weight"]
        state["attribute_layer.embedding.weight"] = _taken(
            torch.cat([table[:1], table]), before.get_indexer(now) + 1
        )
    state |= {name: _taken(state[name], former) for name, former in formers.items()}
    return Carried(model, state, {}, merged.trained, vectors)


def _taken(table: Tensor, former: NDArray) -> Tensor:
    """Row `former[n]` of the table for each n, and zeros where that is 0."""
    return table[former].masked_fill_(torch.from_numpy(former == 0)[:, None], 0)


def _trained_rows(merged: Merged) -> NDArray:
    """Each item's number of rows that the weights have learned from. [1 + items]."""
    return np.bincount(merged.data.interactions.items[merged.trained], minlength=len(merged.former_items))


def _item_vectors(old: Tensor, merged: Merged, edges: csr_array | None) -> Tensor:
    """An item that was never trained on gets the mean of its trained neighbours, or else a guess from text.

    Each update guesses afresh, so the vector follows the item's rows as they come. -> [1 + with rows, d].
    """
    size, catalogue, rows = merged.n_with_rows + 1, merged.data.catalogue, _trained_rows(merged)
    vectors, trained = _taken(old.float(), merged.former_items * (rows > 0)).numpy(), rows > 0
    vectors[0] = old[0]
    missing = np.flatnonzero(~trained[1:size]) + 1
    if edges is not None:
        links = edges[missing] @ diags_array(trained[:size].astype(np.float32))
        totals = links.sum(axis=1)
        vectors[missing] = links @ vectors[:size] / totals.clip(min=1e-12)[:, None]
        missing = missing[totals == 0]
    if len(missing) and trained.any():
        terms = text.title_terms(catalogue), text.category_terms(catalogue)
        vectors[missing] = text.vectors_from_text(*terms, vectors, trained, np.sqrt(rows))[missing]
    return torch.from_numpy(vectors[:size].copy())


def _buckets(old: Tensor | None, vectors: Tensor, merged: Merged) -> Tensor | None:
    """An untrained item joins the bucket whose centre is nearest. Item n stands at place n - 1."""
    if old is None:
        return None
    former = torch.from_numpy(merged.former_items[1 : len(vectors)])
    known = torch.from_numpy(_trained_rows(merged)[1 : len(vectors)] > 0)
    buckets, directions = old[former - 1], torch.nn.functional.normalize(vectors[1:])
    sums = directions.new_zeros(int(old.max()) + 1, vectors.shape[1]).index_add_(
        0, buckets[known], directions[known]
    )
    buckets[~known] = (directions[~known] @ torch.nn.functional.normalize(sums).T).argmax(dim=1)
    return buckets


def _clusters(file: ModelFile, merged: Merged) -> Tensor:
    """A user with no cluster joins the one whose members' items have the highest cosine with theirs."""
    rows, old = merged.data.interactions, file.model["labels"].numpy()
    labels = np.where(merged.former_users > 0, old[merged.former_users], -1)
    shape, placed = (len(labels), merged.n_with_rows + 1), np.flatnonzero(labels >= 0)
    had = rating_matrix(rows.users, rows.items, np.ones(len(rows)), shape)
    centres = csr_array((np.ones(len(placed)), (labels[placed], placed)), (old.max() + 1, len(labels))) @ had
    waiting = np.flatnonzero(labels < 0)[1:]
    labels[waiting] = (
        (had[waiting] @ centres.T).toarray() / np.sqrt(squared_norms(centres)).clip(min=1)
    ).argmax(axis=1)
    return torch.from_numpy(labels)
