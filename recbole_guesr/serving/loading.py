"""`load`: from a path to a `Recommender`."""

import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_guesr.errors import UserError
from recbole_guesr.serving.choosing import Paths, choose_file
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.ids import whole_number
from recbole_guesr.serving.model_file import (
    BY_CLASS,
    Checkpoint,
    ModelFile,
    Section,
    model_file_of,
    read_checkpoint,
)
from recbole_guesr.serving.recommender import Recommender
from recbole_guesr.serving.search import Scorer
from recbole_guesr.settings.imports import import_class

if TYPE_CHECKING:
    from recbole_guesr.serving.retrieval import ApproximateIndex

DEFAULT_PROBES = 128
FEWEST_INDEXED = 1_000


def load(
    path: Paths,
    *,
    model_class: type | str | None = None,
    dataset: Any = None,
    data_path: str | Path | None = None,
    index: str = "exact",
    probes: int | None = None,
    mapped: bool = True,
) -> Recommender:
    """Open the .pth of a ranking model, on the CPU. No code runs from the file.

    Args:
        path: the file. Of a folder's files, or of a list, the newest finished model is taken, and named on
            stderr.
        model_class: your own class, or its import path, where the file was trained with one. This, or a
            name such as "BPR", also chooses among a folder's files.
        dataset: for a file that holds no rows, as RecBole's own do not: its data set's name or folder, its
            table, or its DataFrame. By default it is read from where it was in training, and never fetched.
        data_path: the folder that holds that data set.
        index: "exact", or "approximate" for an index of GUESR's items, which is faster on a large
            catalogue and may miss items.
        probes: the number of cells that the approximate index searches, 128 by default.
        mapped: whether large arrays are mapped from the file, so that processes share them. The file must
            then be replaced by renaming, never by overwriting. False reads them into memory.

    Raises:
        UserError: for a file that is damaged, of another kind, or from a newer release; and for a data set
            that is missing or has changed.
    """
    if not isinstance(index, str) or index not in ("exact", "approximate"):
        raise UserError(f"index={index!r}: it should be exact or approximate.")
    if probes is not None and index == "exact":
        raise UserError("probes applies to index=approximate only.")
    probes = DEFAULT_PROBES if probes is None else whole_number("probes", probes)
    given = import_class(model_class) if isinstance(model_class, str) and "." in model_class else model_class
    with _unless_damaged(path):
        path = choose_file(path, given)
    file, own_class, restored = open_file(path, given, dataset, data_path, mapped)
    with _unless_damaged(path):
        scorer = _standard_scorer(file)
    # An error in the user's own code keeps its traceback.
    scorer = scorer or _restored_scorer(file, own_class, restored)
    return recommender_of(file, own_class, probes if index == "approximate" else None, scorer)


def open_file(
    path: Path, given: type | str | None, dataset: Any = None, data_path: Any = None, mapped: bool = True
) -> tuple[ModelFile, type | None, Any]:
    """The file; the user's own class, if it needs one; and the model, if it was built from its data set."""
    with _unless_damaged(path):
        checkpoint, section = read_checkpoint(path, mapped=mapped)
        own_class, restored = _own_class(path, checkpoint, section, given), None
    if section is None:
        from recbole_guesr.training.reopening import reopen  # imports RecBole

        section, restored = reopen(path, checkpoint, own_class, dataset, data_path)
    elif dataset is not None or data_path is not None:
        warnings.warn(f"{path} holds the rows that it was trained on, so no data set is read.", stacklevel=3)
    with _unless_damaged(path):
        return model_file_of(path, checkpoint, section), own_class, restored


def recommender_of(
    file: ModelFile, model_class: type | None = None, probes: int | None = None, scorer: Scorer | None = None
) -> Recommender:
    """For a file in memory. `model_class` is a user's own class, and `probes` asks for an index."""
    scorer = scorer or _standard_scorer(file) or _restored_scorer(file, model_class, None)
    reopen = partial(recommender_of, model_class=model_class, probes=probes)
    return Recommender(file, scorer, _approximate(scorer, probes) if probes else None, reopen)


@contextmanager
def _unless_damaged(path: Any) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, zlib.error) as error:
        raise UserError(f"{path} is damaged, or not a model file of this release: {error!r:.200}.") from error


def _own_class(path: Path, checkpoint: Checkpoint, section: Section | None, given: Any) -> type | None:
    """The user's class that the file needs, or None where the model is ours or RecBole's."""
    name, is_own = checkpoint["config"]["model"], checkpoint["config_state"].get("own_class")
    if section:
        name, is_own = section["model"].get("class_name", name), section["model"]["family"] == "own"
    if is_own and (given is None or given == name):
        raise UserError(
            f"{path} was trained with your own class {name}, and only that can give its scores. Name it: "
            f"load(path, model_class={name}), or --model=mymodel.{name} for a class in mymodel.py."
        )
    if given is None or given == name:
        return None
    # A user's class may have a shipped one's name. The first release did not record whose a class was.
    is_users = isinstance(given, type) and not given.__module__.startswith(
        ("recbole_guesr.", "recbole.model.")
    )
    if getattr(given, "__name__", None) != name or is_own not in (None, is_users):
        whose = "your own" if is_own else "the"
        raise UserError(f"{path} was trained with {whose} class {name}, but the one given is {given!r:.100}.")
    return given if is_users else None


def _standard_scorer(file: ModelFile) -> Scorer | None:
    """None for a model whose class is built again, which takes RecBole."""
    family = file.model["family"]
    if family in BY_CLASS:
        return None
    if family == "guesr":
        return GUESRScorer(file)
    with warnings.catch_warnings():  # importing scipy adds filters
        if family == "knn":
            from recbole_guesr.serving.knn_scorer import KNNScorer  # imports numba

            return KNNScorer(file)
        if family == "counting":
            from recbole_guesr.serving.counting_scorer import CountingScorer

            return CountingScorer(file)
    raise ValueError(f"unknown family {family}")


def _restored_scorer(file: ModelFile, model_class: type | None, restored: Any) -> Scorer:
    from recbole_guesr.models.restored import from_rows  # imports RecBole
    from recbole_guesr.serving.restored_scorer import restored_scorer

    return restored_scorer(file, restored or from_rows(file, model_class))


def _approximate(scorer: Scorer, probes: int) -> "ApproximateIndex | None":
    if not isinstance(scorer, GUESRScorer):
        raise UserError("Only GUESR has an approximate index. Leave index at exact for this model.")
    if len(scorer.item_vectors) < FEWEST_INDEXED:
        return None
    if sys.platform == "darwin":
        warnings.warn("The search is exact, because faiss can crash beside torch on macOS.", stacklevel=4)
        return None
    with warnings.catch_warnings():  # as above
        from recbole_guesr.serving.retrieval import ApproximateIndex  # imports faiss

    return ApproximateIndex(scorer, probes)
