"""Repairs to RecBole's hyper-parameter search."""

import sys
from logging import getLogger
from typing import Any

import numpy as np
from recbole.trainer import hyper_tuning

from recbole_guesr.errors import UserError
from recbole_guesr.host.patching import Overlay, during, replace
from recbole_guesr.settings.search_space import as_params_dict, read_space


def install() -> None:
    replace(hyper_tuning, "HyperTuning", HyperTuning)


def refuse_overlap(tuned: Any, fixed: Any) -> None:
    """A flag outranks a tuned value, so every trial would train with the flag's."""
    if overlap := [key for key in tuned if key in fixed]:
        raise UserError(f"{overlap[0]} is tuned, and also fixed by --{overlap[0]}. Leave out one of them.")


class _SetScore(float):
    def __bool__(self) -> bool:
        return True


class HyperTuning(hyper_tuning.HyperTuning):
    """RecBole's search, on current hyperopt, with a file of parameters that holds literals only."""

    best_score: float | None

    @classmethod
    def _build_space_from_file(cls, file: str) -> dict[str, Any]:
        return cls._build_space_from_dict(as_params_dict(read_space(file)))

    def trial(self, params: dict[str, Any]) -> dict[str, Any]:
        # RecBole reads a best score of 0 as none yet, and replaces it with the next trial's.
        if self.best_score == 0:
            self.best_score = _SetScore(0)
        return super().trial(params)

    def run(self) -> None:
        flags = [each[2:].partition("=")[0] for each in sys.argv[1:] if each.startswith("--") and "=" in each]
        refuse_overlap(self.space if isinstance(self.space, dict) else (), flags)
        # RecBole hands hyperopt a RandomState, and hyperopt calls a Generator's `integers`.
        numpy = Overlay(np, random=Overlay(np.random, RandomState=np.random.default_rng))
        with during(hyper_tuning, "np", numpy):
            super().run()
        is_grid = getattr(self.algo, "func", None) is hyper_tuning.exhaustive_search
        if is_grid and len(self.score_list) < self.max_evals:
            getLogger().warning(
                "This exhaustive search stopped after %d of %d points. `recbole-guesr tune` runs them all.",
                *(len(self.score_list), self.max_evals),
            )
