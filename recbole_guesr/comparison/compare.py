"""Train several models under one protocol and one split, and write tables and a report."""

from collections.abc import Sequence
from logging import getLogger
from pathlib import Path
from typing import Any

import pandas as pd
from recbole.config import Config

from recbole_guesr.comparison import outcomes
from recbole_guesr.comparison.breakdown import by_target, by_user
from recbole_guesr.comparison.outcomes import Finished, Outcome
from recbole_guesr.comparison.plan import Entrant, Models, enter
from recbole_guesr.comparison.report import page as report
from recbole_guesr.comparison.report import table as tables
from recbole_guesr.comparison.runs import report_failure, run_name, train_alone
from recbole_guesr.comparison.standings import Standings, results_table
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder, write_text
from recbole_guesr.loaders.reading import data_digest
from recbole_guesr.settings.literals import parse_value
from recbole_guesr.training.configuration import ConfigFiles, configure
from recbole_guesr.training.run import start_logging

MAX_SEEDS = 1_000
_SUMMARIES = ("results.md", "results.tex", "significance.csv", "report.html")


def compare(
    models: Models,
    dataset: str | None = None,
    *,
    seeds: int | Sequence[int] | str = 1,
    output: str | Path = "comparison",
    config_files: ConfigFiles = (),
    **settings: Any,
) -> pd.DataFrame:
    """Train and test each model with each seed; write results.csv, tables and report.html in `output`.

    `models` are names such as "GUESR:no-gcl", or classes. `seeds` is how many to use, counting up from
    `seed`, or a list of them; the split stays the same. A setting applies to every model that has it,
    and `BPR={"learning_rate": 0.01}` to one. Runs that `output` holds for the same data and settings are
    not trained again. Returns what results.csv holds. Raises `UserError` for a wrong setting, before any
    training, and if no run finishes.
    """
    folder = Path(output)
    start_logging(settings.get("state"))
    entrants = enter(models, config_files, settings | ({} if dataset is None else {"dataset": dataset}))
    plan = [(entrant.label, config) for entrant in entrants for config in _configs(entrant, seeds, folder)]
    data = data_digest(plan[0][1])
    make_folder(folder / "runs", "output")
    results = []
    for number, (label, config) in enumerate(plan, 1):
        getLogger().info("Run %d of %d: %s, seed %d", number, len(plan), label, config["seed"])
        results.append(_outcome(label, config, folder / "runs" / f"{run_name(config, data)}.npz"))
    return _write(results, entrants, folder)


def _configs(entrant: Entrant, seeds: Any, folder: Path) -> list[Config]:
    given = {"checkpoint_dir": str(folder / "saved")} | entrant.given
    return [configure(given | {"seed": seed}) for seed in _seed_list(seeds, configure(given)["seed"])]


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


def _outcome(label: str, config: Config, path: Path) -> Outcome:
    if (finished := outcomes.load(path)) is not None:
        getLogger().info("Reusing %s", path)
        return Outcome(label, config["seed"], finished)
    try:
        finished = _train(config)
    except Exception as error:
        return Outcome(label, config["seed"], None, report_failure(label, error))
    outcomes.save(finished, path)
    return Outcome(label, config["seed"], finished)


def _train(config: Config) -> Finished:
    done = train_alone(config)
    if not done.record["test_result"]:
        raise UserError("The split leaves no rows to test on.")
    return Finished(done.record, by_user(done), by_target(done))


def _write(results: list[Outcome], entrants: list[Entrant], folder: Path) -> pd.DataFrame:
    table = results_table(results)
    tables.write_csv(folder / "results.csv", table)
    if all(outcome.run is None for outcome in results):
        for name in _SUMMARIES:
            (folder / name).unlink(missing_ok=True)
        raise UserError(f"No run finished. {results[0].label}: {results[0].error}")
    standings = Standings(results)
    summary = tables.make_table(standings)
    write_text(folder / "results.md", tables.markdown(summary))
    write_text(folder / "results.tex", tables.latex(summary))
    tables.write_csv(folder / "significance.csv", standings.tests)
    write_text(folder / "report.html", report.render(standings, summary, entrants))
    return table
