"""`load`: from a path to a `Recommender`."""

import sys
import warnings
import zlib
from pathlib import Path
from typing import Any

from recbole_guesr.errors import UserError
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.ids import whole_number
from recbole_guesr.serving.model_file import ModelFile, Paths, choose_file, read_model_file
from recbole_guesr.serving.own_scorer import OwnScorer
from recbole_guesr.serving.recommender import Recommender
from recbole_guesr.serving.search import Scorer, Search
from recbole_guesr.settings.imports import import_class

DEFAULT_PROBES = 128
FEWEST_INDEXED = 1_000


def load(
    path: Paths,
    *,
    index: str = "exact",
    probes: int | None = None,
    model_class: type | str | None = None,
    mapped: bool = True,
) -> Recommender:
    """Open a .pth of GUESR or a KNN model, on the CPU. It needs no data set, and runs no code from the file.

    Args:
        path: the file. Of a folder's files, or of a list, the newest finished model is taken, and named on
            stderr.
        index: "exact", or "approximate" for an index of GUESR's items, which is faster on a large
            catalogue and may miss items. A model with evidence warns, and is searched exactly.
        probes: the number of cells that the approximate index searches, 128 by default.
        model_class: your own subclass, or its import path, where the file was trained with one.
        mapped: whether large arrays are mapped from the file, so that processes share them. The file must
            then be replaced by renaming, never by overwriting. False reads them into memory.

    Raises:
        UserError: for a file that is damaged, of another kind, or from a newer release.
    """
    if not isinstance(index, str) or index not in ("exact", "approximate"):
        raise UserError(f"index={index!r}: it should be exact or approximate.")
    if probes is not None and index == "exact":
        raise UserError("probes applies to index=approximate only.")
    probes = DEFAULT_PROBES if probes is None else whole_number("probes", probes)
    chosen: Any = import_class(model_class) if isinstance(model_class, str) else model_class
    try:
        path = choose_file(path)
        file = read_model_file(path, mapped)
        _check_class(path, file, chosen)
        standard = None if file.model["family"] == "own" else _standard_scorer(file)
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, zlib.error) as error:
        raise UserError(f"{path} is damaged, or not a model file of this release: {error!r:.200}.") from error
    scorer = standard or OwnScorer(file, chosen)  # an error in the user's own code keeps its traceback
    return Recommender(file, scorer, _approximate(file, scorer, probes) if index == "approximate" else None)


def _check_class(path: Path, file: ModelFile, given: Any) -> None:
    is_own = file.model["family"] == "own"
    name = file.model["class_name"] if is_own else file.settings["model"]
    if given is None and is_own:
        raise UserError(
            f"{path} was trained with your own class {name}, and only that can give its scores. Name it: "
            f"load(path, model_class={name}), or --model=mymodel.{name} for a class in mymodel.py."
        )
    if given is not None and not (
        hasattr(given, "restore")
        and getattr(given, "__name__", None) == name
        and given.__module__.startswith("recbole_guesr.") != is_own  # a user's class may have our name
    ):
        whose = "your own" if is_own else "the"
        raise UserError(f"{path} was trained with {whose} class {name}, but the one given is {given!r:.100}.")


def _standard_scorer(file: ModelFile) -> Scorer:
    if file.model["family"] == "guesr":
        return GUESRScorer(file)
    if file.model["family"] == "knn":
        with warnings.catch_warnings():  # importing scipy adds filters
            from recbole_guesr.serving.knn_scorer import KNNScorer  # imports numba

        return KNNScorer(file)
    raise ValueError(f"unknown family {file.model['family']}")


def _approximate(file: ModelFile, scorer: Scorer, probes: int) -> Search | None:
    if not isinstance(scorer, GUESRScorer):
        raise UserError("Only GUESR has an approximate index. Leave index at exact for this model.")
    if len(scorer.item_vectors) < FEWEST_INDEXED:
        return None
    if file.reranker:
        warnings.warn(
            "The search is exact, because this model's evidence ranker needs every item's score. The "
            "approximate index serves a model that was trained with --evidence=false.",
            stacklevel=3,
        )
        return None
    if sys.platform == "darwin":
        warnings.warn("The search is exact, because faiss can crash beside torch on macOS.", stacklevel=3)
        return None
    with warnings.catch_warnings():  # as above
        from recbole_guesr.serving.retrieval import ApproximateIndex  # imports faiss

    return ApproximateIndex(scorer, probes).best
