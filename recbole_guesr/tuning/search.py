"""Search a model's settings on validation data."""

import json
import math
from contextlib import suppress
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

import hyperopt
import numpy as np
import pandas as pd
import yaml
from recbole.config import Config

from recbole_guesr.comparison.outcomes import Finished, with_whole_counts
from recbole_guesr.comparison.plan import DATAFRAME, Settings
from recbole_guesr.comparison.report import formats
from recbole_guesr.comparison.runs import RunStore, failure_reason, stopping_on_disk_errors
from recbole_guesr.errors import UserError
from recbole_guesr.files import write_texts
from recbole_guesr.host.tuning import refuse_overlap
from recbole_guesr.loaders.resolve import takes_in_validation
from recbole_guesr.models.registry import register
from recbole_guesr.settings.search_space import Space
from recbole_guesr.training.configuration import ConfigFiles, as_written, configure, gather
from recbole_guesr.training.record import Record
from recbole_guesr.training.run import load_table, start_logging
from recbole_guesr.training.summary import summarise, summarise_split
from recbole_guesr.tuning.space import MAX_TRIALS, as_settings, check_space, choose_space, for_hyperopt, grid

SAMPLERS = {"random": hyperopt.rand.suggest, "bayes": hyperopt.tpe.suggest}
ALGORITHMS = ("exhaustive", *SAMPLERS)
DEFAULT_EVALS = 50


class Search(NamedTuple):
    """What `tune` returns.

    Attributes:
        best_params: the chosen value of each tuned setting.
        record: the record of the run with those values, as `train` returns it.
        trials: what trials.csv holds.
    """

    best_params: Settings
    record: Record
    trials: pd.DataFrame


def tune(
    model: str | type | None = None,
    dataset: Any = None,
    *,
    params_file: str | Path | None = None,
    algo: str = "exhaustive",
    max_evals: int | None = None,
    output: str | Path = "tuning",
    config_files: ConfigFiles = (),
    **settings: Any,
) -> Search:
    """Train one model at many settings. The best validation score wins, and the earliest of equals.

    Args:
        model: a name, an import path or a class, as for `train`.
        dataset: a data set's name, a table's path or a DataFrame, as for `train`.
        params_file: a file of lines such as "learning_rate choice [0.01,0.001]". GUESR and GACF have a
            default.
        algo: "exhaustive" runs every point of the grid. "random" and "bayes" draw points with `seed`.
        max_evals: how many points "random" or "bayes" draws. The default is 50.
        output: the folder for best.yaml and trials.csv. A trial that it holds for the same data, settings
            and code is not trained again.
        config_files: YAML files of settings, each over those before it. A tuned value replaces theirs.
        **settings: as for `train`, fixed for all trials.

    Returns:
        The chosen values, the record of their run, and a table of the trials.

    Raises:
        UserError: for a wrong setting, before any training; and if no trial finishes, the data changes
            meanwhile or the disk is full. An earlier search's best.yaml then stays as it is.
    """
    register()
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    given = gather(config_files, settings | named)
    start_logging(given.get("state"))
    _check_budget(algo, max_evals)
    fixed = load_table(given)
    space = choose_space(params_file, fixed)
    refuse_overlap(space, settings)
    points = grid(space) if algo == "exhaustive" else []
    example = check_space(space, fixed)
    with stopping_on_disk_errors():
        trials = _Trials(space, fixed, example, Path(output), len(points) or max_evals or DEFAULT_EVALS)
        if algo == "exhaustive":
            for point in points:
                trials.run(point)
        else:
            # The same seed and scores give the same proposals, so a second call finds its trials stored.
            random = np.random.default_rng(example["seed"])
            with suppress(hyperopt.exceptions.AllTrialsFailed):
                hyperopt.fmin(
                    trials.run,
                    for_hyperopt(space),
                    SAMPLERS[algo],
                    trials.total,
                    rstate=random,
                    verbose=False,
                )
        if trials.best is None:
            raise UserError(f"No trial finished. The first said: {trials.rows[0]['error']}")
        return Search(trials.best.params, trials.final_record(trials.best), trials.table())


def summarise_search(search: Search) -> str:
    """The trials' validation scores, then the chosen run. Only that run's test result is shown."""
    score = f"valid_{search.record['settings']['valid_metric'].lower()}"
    columns = search.trials[["trial", *search.best_params, score, "status"]]
    shown = columns.astype(dict.fromkeys(search.best_params, str)).to_string(index=False, na_rep="-")
    best = ", ".join(f"{key}={value}" for key, value in search.best_params.items())
    return f"{shown}\n\nBest on validation data: {best}\n{summarise(search.record)}"


class _Trial(NamedTuple):
    params: Settings
    record: Record
    loss: float


class _Trials:
    """The trials of one search so far, and the two files that report them."""

    def __init__(self, space: Space, fixed: Settings, example: Config, folder: Path, total: int) -> None:
        self.space, self.fixed, self.folder, self.total = space, fixed, folder, total
        self.store = RunStore(folder / "trials", [example])
        self.rows: list[dict[str, Any]] = []
        self.best: _Trial | None = None
        self.replaces_search = (folder / "best.yaml").exists()
        if self.replaces_search:
            getLogger().info("The earlier best.yaml in %s stays until this search ends.", folder)

    def run(self, point: Settings) -> dict[str, Any]:
        """Try one point, and answer as hyperopt expects. A failure spares the other trials."""
        params, number = as_settings(self.space, point), len(self.rows) + 1
        getLogger().info("Trial %d of %d", number, self.total)
        try:
            trial = self._train(params)
        except Exception as error:
            answer: dict[str, Any] = {"status": hyperopt.STATUS_FAIL}
            figures = {"status": "failed", "error": failure_reason(f"Trial {number}", error)}
        else:
            answer, figures = {"status": hyperopt.STATUS_OK, "loss": trial.loss}, _figures(trial.record)
            if self.best is None or trial.loss < self.best.loss:
                self.best = trial
        self.rows.append({"trial": number, **params, **figures})
        if not self.replaces_search or (self.best and number == self.total):
            best = {self.folder / "best.yaml": self._as_yaml(self.best)} if self.best else {}
            write_texts({self.folder / "trials.csv": formats.csv(self.table())} | best)
        return answer

    def table(self) -> pd.DataFrame:
        """A tuned setting keeps its own type, whatever the others in its column are."""
        table = pd.DataFrame(self.rows, dtype=object)
        figures = [name for name in table if name not in self.space]
        table[figures] = table[figures].infer_objects()
        table["error"] = table.pop("error")
        return with_whole_counts(table)

    def final_record(self, best: _Trial) -> Record:
        """Of the run that best.yaml describes, which may take in the validation rows as no trial does."""
        if not takes_in_validation(self.fixed.get("take_in_validation", "auto"), best.record["protocol"]):
            return best.record
        getLogger().info("Running the best trial again, to take in the validation rows")
        return self._record(best.params)

    def _record(self, params: Settings) -> Record:
        config = configure({"checkpoint_dir": str(self.folder / "saved")} | self.fixed | params)
        return self.store.finished(config, lambda run: Finished(run.record)).record

    def _train(self, params: Settings) -> _Trial:
        # Training again with the validation rows would double the cost, and change no validation score.
        record = self._record(params | {"take_in_validation": False})
        settings = record["settings"]
        score = (record["best_valid_result"] or {}).get(settings["valid_metric"].lower(), math.nan)
        if not math.isfinite(score):
            raise UserError("There is no validation score. Check eval_step, and that the split validates.")
        return _Trial(params, record, -score if settings["valid_metric_bigger"] else score)

    def _as_yaml(self, best: _Trial) -> str:
        record, metric = best.record, best.record["settings"]["valid_metric"]
        names = {key: record[key] for key in ("model", "dataset")}
        # Without a data set, `train` would take its default for the DataFrame.
        written = {"model": None, "dataset": DATAFRAME} | as_written(names | self.fixed) | best.params
        written.pop("checkpoint_dir", None)
        plain = json.loads(json.dumps(written))
        lines = [
            f"The best of {len(self.rows)} of {self.total} trials under protocol {record['protocol']}: "
            f"validation {metric} {record['best_valid_result'][metric.lower()]}.",
            *summarise_split(record["split"]).splitlines(),
        ]
        if Finished(record).has_ranker:
            lines.append(
                "Its evidence ranker was fitted on the validation rows, so that score is cross-fitted."
            )
        return "".join(f"# {line}\n" for line in lines) + yaml.safe_dump(plain, sort_keys=False)


def _check_budget(algo: str, max_evals: int | None) -> None:
    if algo not in ALGORITHMS:
        raise UserError(f"algo={algo}: it should be one of {', '.join(ALGORITHMS)}.")
    if max_evals is not None and algo == "exhaustive":
        raise UserError("An exhaustive search runs every point. max_evals is for --algo=random or bayes.")
    if max_evals is not None and not (isinstance(max_evals, int) and 1 <= max_evals <= MAX_TRIALS):
        raise UserError(f"max_evals={max_evals}: it should be from 1 to {MAX_TRIALS:,}.")


def _figures(record: Record) -> dict[str, Any]:
    return {
        "status": "ok",
        **{f"valid_{name}": value for name, value in record["best_valid_result"].items()},
        "best_epoch": record["best_epoch"],
        **Finished(record).conditions,
        "checkpoint": record["checkpoint"],
        "error": "",
    }
