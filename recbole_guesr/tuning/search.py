"""Search a model's settings on validation data, with RecBole's HyperTuning."""

import json
import math
import sys
from contextlib import redirect_stdout, suppress
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

import hyperopt
import numpy as np
import pandas as pd
import yaml
from recbole.trainer import HyperTuning

from recbole_guesr.comparison.plan import Settings
from recbole_guesr.comparison.report.table import write_csv
from recbole_guesr.comparison.runs import report_failure, run_name, train_alone
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder, write_text
from recbole_guesr.host.tuning import refuse_overlap
from recbole_guesr.loaders.reading import data_digest
from recbole_guesr.registration import register
from recbole_guesr.settings.search_space import Space, as_params_dict
from recbole_guesr.training.configuration import ConfigFiles, configure, gather
from recbole_guesr.training.record import Record, summarise
from recbole_guesr.training.run import start_logging
from recbole_guesr.tuning.space import MAX_TRIALS, as_settings, check_space, choose_space, grid

ALGORITHMS = ("exhaustive", "random", "bayes")
DEFAULT_EVALS = 50


class Search(NamedTuple):
    """The chosen values, the record of their run, and what trials.csv holds."""

    best_params: Settings
    record: Record
    trials: pd.DataFrame


def tune(
    model: str | type | None = None,
    dataset: str | None = None,
    *,
    params_file: str | Path | None = None,
    algo: str = "exhaustive",
    max_evals: int | None = None,
    output: str | Path = "tuning",
    config_files: ConfigFiles = (),
    **settings: Any,
) -> Search:
    """Train one model at points of `params_file`; write best.yaml and trials.csv in `output`.

    `algo` is "exhaustive", which runs every point, or "random" or "bayes", which run `max_evals`. The
    best validation score wins, and the earliest of equals. Trials that `output` holds for the same data and
    settings are not trained again. Raises `UserError` for a wrong setting, and if no trial finishes.
    """
    register()
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    fixed = gather(config_files, settings | named)
    start_logging(fixed.get("state"))
    _check_budget(algo, max_evals)
    space = choose_space(params_file, fixed)
    refuse_overlap(space, settings)
    points = grid(space) if algo == "exhaustive" else None
    tuner = _Tuner(space, fixed, Path(output), algo, len(points) if points else max_evals or DEFAULT_EVALS)
    tuner.search(points)
    if tuner.best_params is None:
        raise UserError(f"No trial finished. The first said: {tuner.rows[0]['error']}")
    return Search(tuner.best_params, tuner.best_record, tuner.table())


def summarise_search(search: Search) -> str:
    """The trials' validation scores, then the chosen run. Only that run's test result is shown."""
    score = f"valid_{search.record['settings']['valid_metric'].lower()}"
    columns = search.trials[["trial", *search.best_params, score, "status"]]
    shown = columns.astype(dict.fromkeys(search.best_params, str)).to_string(index=False, na_rep="-")
    return f"{shown}\n\nBest on validation data: {_describe(search.best_params)}\n{summarise(search.record)}"


class _Tuner(HyperTuning):
    """HyperTuning with no early stop, seeded proposals, stored trials, and failures that spare the rest."""

    best_params: Settings | None

    def __init__(self, space: Space, fixed: Settings, folder: Path, algo: str, trials: int) -> None:
        super().__init__(self._objective, params_dict=as_params_dict(space), algo=algo)
        self.dimensions, self.fixed, self.folder, self.max_evals = space, fixed, folder, trials
        self.rows: list[dict[str, Any]] = []
        example = check_space(space, fixed)
        self.data, self.seed = data_digest(example), example["seed"]
        make_folder(folder / "trials", "output")

    @property
    def best_record(self) -> Record:
        return self.params2result[self.params2str(self.best_params)]["record"]

    def search(self, points: list[Settings] | None) -> None:
        """RecBole draws a grid's points at random and gives up on the last few, so they come as a list."""
        if points:
            for point in points:
                self.trial(point)
            return
        # The same seed and the same scores give the same proposals, so a second call finds its trials stored.
        random = np.random.default_rng(self.seed)
        with suppress(hyperopt.exceptions.AllTrialsFailed):
            hyperopt.fmin(self.trial, self.space, self.algo, self.max_evals, rstate=random, verbose=False)

    def trial(self, params: Settings) -> dict[str, Any]:
        params = as_settings(self.dimensions, params)
        row = {"trial": len(self.rows) + 1, **params}
        getLogger().info("Trial %d of %d", row["trial"], self.max_evals)
        try:
            with redirect_stdout(sys.stderr):
                answer = super().trial(params)
            row |= _figures(self.params2result[self.params2str(params)]["record"])
        except Exception as error:
            answer = {"status": hyperopt.STATUS_FAIL}
            row |= {"status": "failed", "error": report_failure(f"Trial {row['trial']}", error)}
        self.rows.append(row)
        self._write()
        return answer

    def table(self) -> pd.DataFrame:
        """A tuned setting keeps its own type, whatever the others in its column are."""
        table = pd.DataFrame(self.rows, dtype=object)
        figures = [name for name in table if name not in self.dimensions]
        table[figures] = table[figures].infer_objects()
        table["error"] = table.pop("error")
        return table.astype({"best_epoch": "Int64"} if "best_epoch" in table else {})

    @staticmethod
    def _print_result(result_dict: dict[str, Any]) -> None:
        """RecBole's own shows test results, which must play no part in a search."""

    def _objective(self, params: Settings, _config_files: None) -> dict[str, Any]:
        config = configure({"checkpoint_dir": str(self.folder / "saved")} | self.fixed | params)
        path = self.folder / "trials" / f"{run_name(config, self.data)}.json"
        record = _stored(path)
        if record is None:
            record = train_alone(config).record
            write_text(path, json.dumps(record))
        score = (record["best_valid_result"] or {}).get(config["valid_metric"].lower(), math.nan)
        if not math.isfinite(score):
            raise UserError("There is no validation score. Check eval_step, and that the split validates.")
        return {
            **{key: record[key] for key in ("model", "best_valid_result", "test_result")},
            "best_valid_score": score,
            "valid_score_bigger": config["valid_metric_bigger"],
            "record": record,
        }

    def _write(self) -> None:
        write_csv(self.folder / "trials.csv", self.table())
        if self.best_params is None:
            (self.folder / "best.yaml").unlink(missing_ok=True)
            return
        record = self.best_record
        names = {key: record[key] for key in ("model", "dataset")}
        fixed = {key: value for key, value in self.fixed.items() if key not in (*names, "checkpoint_dir")}
        plain = json.loads(json.dumps(names | fixed | self.best_params))
        comment = (
            f"# The best of {len(self.rows)} of {self.max_evals} trials under protocol {record['protocol']}: "
            f"validation {record['settings']['valid_metric']} {self.best_score}.\n"
        )
        write_text(self.folder / "best.yaml", comment + yaml.safe_dump(plain, sort_keys=False))


def _check_budget(algo: str, max_evals: int | None) -> None:
    if algo not in ALGORITHMS:
        raise UserError(f"algo={algo}: it should be one of {', '.join(ALGORITHMS)}.")
    if max_evals is not None and algo == "exhaustive":
        raise UserError("An exhaustive search runs every point. max_evals is for --algo=random or bayes.")
    if max_evals is not None and not (isinstance(max_evals, int) and 1 <= max_evals <= MAX_TRIALS):
        raise UserError(f"max_evals={max_evals}: it should be from 1 to {MAX_TRIALS:,}.")


def _stored(path: Path) -> Record | None:
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    getLogger().info("Reusing %s", path)
    return record


def _figures(record: Record) -> dict[str, Any]:
    return {
        "status": "ok",
        **{f"valid_{name}": value for name, value in record["best_valid_result"].items()},
        "best_epoch": record["best_epoch"],
        "checkpoint": record["checkpoint"],
        "error": "",
    }


def _describe(params: Settings) -> str:
    return ", ".join(f"{key}={value}" for key, value in params.items())
