"""Train several models under one protocol and one split, and write tables and a report."""

from collections.abc import Sequence
from logging import getLogger
from pathlib import Path
from typing import Any

import pandas as pd
from recbole.config import Config

from recbole_guesr.comparison.breakdown import by_target, by_user
from recbole_guesr.comparison.outcomes import Finished, Outcome
from recbole_guesr.comparison.plan import Entrant, Models, Settings, enter
from recbole_guesr.comparison.report import formats, page
from recbole_guesr.comparison.report.table import make_table
from recbole_guesr.comparison.runs import RunStore, failure_reason, stopping_on_disk_errors
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.errors import UserError
from recbole_guesr.files import write_texts
from recbole_guesr.settings.general import MAX_FOLDS
from recbole_guesr.settings.literals import parse_value
from recbole_guesr.training.configuration import ConfigFiles, configure, gather
from recbole_guesr.training.run import Run, start_logging

MAX_SEEDS = 1_000


def compare(
    models: Models,
    dataset: Any = None,
    *,
    seeds: int | Sequence[int] | str = 1,
    folds: int | str | None = None,
    output: str | Path = "comparison",
    config_files: ConfigFiles = (),
    **settings: Any,
) -> pd.DataFrame:
    """Train and test each model with each seed, on one split, and write tables and a report.

    Args:
        models: a list of names, import paths or classes, or text with commas between the names. A name
            may have a variant, as in "GUESR:no-gcl" or "mymodel.MySASRec:one-pass".
        dataset: a data set's name, a table's path or a DataFrame, as for `train`.
        seeds: how many training seeds to use, counting up from `seed`, or a list of them.
        folds: on how many splits of protocol `future` to test, from 1 to 7. Each lies a tenth of the rows
            before the last. It cannot be given with dates or another protocol.
        output: the folder for results.csv, results.md, results.tex, significance.csv and report.html.
            A run that it holds for the same data, settings and code is not trained again.
        config_files: YAML files of settings, each over those before it.
        **settings: as for `train`. Each applies to every model that has it, and a dict under a model's
            name, such as `BPR={"learning_rate": 0.01}`, to that model alone.

    Returns:
        What results.csv holds: a row for each model, fold and seed. A failed run has an "error".

    Raises:
        UserError: for a wrong setting, before any training; and if no run finishes, the data changes
            meanwhile or the disk is full. Earlier results in `output` then stay as they are.
    """
    folder = Path(output)
    start_logging(settings.get("state"))
    splits: list[Settings] = [{}]
    if folds is not None:
        splits = _fold_settings(folds, gather(config_files, settings))
        settings["protocol"] = "future"
    entrants = enter(models, config_files, settings | ({} if dataset is None else {"dataset": dataset}))
    with stopping_on_disk_errors():
        outcomes = run_all(entrants, splits, seeds, folder)
        if all(outcome.run is None for outcome in outcomes):
            raise UserError(f"No run finished. {outcomes[0].label}: {outcomes[0].error}")
        standings = Standings(outcomes)
        table = make_table(standings)
        texts = {
            "results.csv": formats.csv(standings.results),
            "results.md": formats.markdown(table),
            "results.tex": formats.latex(table),
            "significance.csv": formats.csv(standings.tests),
            "report.html": page.render(standings, table, entrants),
        }
        write_texts({folder / name: text for name, text in texts.items()})
    return standings.results


def run_all(entrants: list[Entrant], splits: list[Settings], seeds: Any, folder: Path) -> list[Outcome]:
    """The outcome of each entrant on each split with each seed. A failure spares the others."""
    saved = {"checkpoint_dir": str(folder / "saved")}
    plan = [
        (label, config)
        for label, given in entrants
        for split in splits
        for config in _configs(saved | given | split, seeds)
    ]
    store = RunStore(folder / "runs", dict(plan).values())
    outcomes = []
    for number, (label, config) in enumerate(plan, 1):
        fold, seed = config["fold"] or 0, config["seed"]
        name = f"{label}, fold {fold}" if len(splits) > 1 else label
        getLogger().info("Run %d of %d: %s, seed %d", number, len(plan), name, seed)
        try:
            outcomes.append(Outcome(label, fold, seed, store.finished(config, _broken_down)))
        except Exception as error:
            outcomes.append(Outcome(label, fold, seed, None, failure_reason(name, error)))
    return outcomes


def _configs(given: Settings, seeds: Any) -> list[Config]:
    return [configure(given | {"seed": seed}) for seed in _seed_list(seeds, configure(given)["seed"])]


def _fold_settings(folds: Any, given: Settings) -> list[Settings]:
    count = parse_value("folds", folds)
    if type(count) is not int or not 1 <= count <= MAX_FOLDS:
        raise UserError(f"folds={folds}: it should be a count from 1 to {MAX_FOLDS}.")
    if given.get("protocol") not in (None, "auto", "future"):
        raise UserError(f"folds needs protocol future. Leave out protocol={given['protocol']}.")
    for key in ("valid_from", "test_from", "fold", "eval_args", "benchmark_filename"):
        if given.get(key) is not None:
            raise UserError(f"folds and {key} both decide the split. Give one of them.")
    return [{"fold": fold} for fold in range(count)]


def _seed_list(seeds: Any, first: int) -> list[int]:
    value = parse_value("seeds", seeds)
    if type(value) is int and 1 <= value <= MAX_SEEDS:
        return list(range(first, first + value))
    is_list = isinstance(value, list | tuple | range) and all(type(seed) is int for seed in value)
    if is_list and 1 <= len(value) == len(set(value)) <= MAX_SEEDS:
        return list(value)
    raise UserError(
        f"seeds={seeds}: it should be a count up to {MAX_SEEDS}, or distinct seeds such as 7,8,9."
    )


def _broken_down(run: Run) -> Finished:
    if not run.record["test_result"]:
        raise UserError("The split leaves no rows to test on.")
    return Finished(run.record, by_user(run), by_target(run))
