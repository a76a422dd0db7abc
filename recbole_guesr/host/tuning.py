"""Repairs to RecBole's hyper-parameter search."""

import sys
from collections.abc import Callable
from logging import getLogger
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from recbole.trainer import HyperTuning, hyper_tuning

from recbole_guesr.errors import UserError
from recbole_guesr.host.patching import wrap
from recbole_guesr.settings.search_space import as_params_dict, read_space

Original = Callable[..., Any]


def install() -> None:
    wrap(hyper_tuning, "exhaustive_search", _with_new_generator)
    wrap(HyperTuning, "_build_space_from_file", _read_literals)
    wrap(HyperTuning, "trial", _keep_best_score_of_zero)
    wrap(HyperTuning, "run", _run_checked)


def refuse_overlap(tuned: Any, fixed: Any) -> None:
    """A flag outranks a tuned value, so every trial would train with the flag's."""
    if overlap := [key for key in tuned if key in fixed]:
        raise UserError(f"{overlap[0]} is tuned, and also fixed by --{overlap[0]}. Leave out one of them.")


def _with_new_generator(original: Original, *args: Any, **kwargs: Any) -> Any:
    """RecBole hands hyperopt a RandomState, and hyperopt calls a Generator's `integers`."""
    numpy = SimpleNamespace(random=SimpleNamespace(RandomState=np.random.default_rng))
    with mock.patch.object(hyper_tuning, "np", numpy):
        return original(*args, **kwargs)


def _read_literals(_original: Original, *tuner_and_path: Any) -> dict[str, Any]:
    return HyperTuning._build_space_from_dict(as_params_dict(read_space(tuner_and_path[-1])))


class _SetScore(float):
    def __bool__(self) -> bool:
        return True


def _keep_best_score_of_zero(original: Original, tuner: HyperTuning, params: dict[str, Any]) -> Any:
    """RecBole reads a best score of 0 as none yet, and replaces it with the next trial's."""
    if tuner.best_score == 0:
        tuner.best_score = _SetScore(0)
    return original(tuner, params)


def _run_checked(original: Original, tuner: HyperTuning) -> None:
    flags = [each[2:].partition("=")[0] for each in sys.argv[1:] if each.startswith("--") and "=" in each]
    refuse_overlap(tuner.space if isinstance(tuner.space, dict) else (), flags)
    original(tuner)
    is_grid = getattr(tuner.algo, "func", None) is hyper_tuning.exhaustive_search
    if is_grid and len(tuner.score_list) < tuner.max_evals:
        getLogger().warning(
            "This exhaustive search stopped after %d of %d points. `recbole-guesr tune` runs them all.",
            *(len(tuner.score_list), tuner.max_evals),
        )
