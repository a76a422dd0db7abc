"""Train several models on one split of each data set, and write tables, figures and a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from recbole.config import Config

from recbole_guesr.comparison.breakdown import by_target, by_user
from recbole_guesr.comparison.datasets import by_dataset
from recbole_guesr.comparison.outcomes import Finished, Outcome
from recbole_guesr.comparison.plan import Entrant, Models, Roster, Settings, Source, enter
from recbole_guesr.comparison.report.files import Layout, joined, write_files
from recbole_guesr.comparison.runs import RunStore, failure_reason, stopping_on_disk_errors
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder
from recbole_guesr.host.contract import is_stock, ranks_all
from recbole_guesr.settings.general import MAX_FOLDS
from recbole_guesr.settings.literals import parse_value
from recbole_guesr.training.configuration import ConfigFiles, configure, gather
from recbole_guesr.training.run import Run, start_logging

MAX_SEEDS = 1_000
DETERMINISTIC = ("Pop", "RecentPop", "OwnItems", "PCTM", "EASE", "ItemKNN")


def compare(
    models: Models,
    dataset: Any = None,
    *,
    seeds: int | Sequence[int] | str = 1,
    folds: int | str | None = None,
    baseline: str | type | None = None,
    columns: str | Sequence[str] | None = None,
    latex_label: str | None = None,
    output: str | Path = "comparison",
    runs_dir: str | Path | None = None,
    config_files: ConfigFiles = (),
    **settings: Any,
) -> pd.DataFrame:
    """Train and test each model on each data set with each seed, and write tables, figures and a report.

    Args:
        models: a list of names, import paths or classes, or text with commas between the names. A name
            may have a variant, as in "GUESR:no-gcl", and a label, as in "small=BPR". A dict maps labels
            to models.
        dataset: a data set's name, a table's path or a DataFrame, as for `train`; or several, listed and
            labelled as `models` are. They stand side by side in the table.
        seeds: how many training seeds to use, counting up from `seed`, or a list of them. With three or
            more, tests and intervals count the variation between seeds as well as between users.
        folds: on how many splits of protocol `future` to test, from 1 to 7. Each lies a tenth of the rows
            before the last. It cannot be given with dates or another protocol.
        baseline: one of `models`, by its label. The table then shows each other model's improvement over it.
        columns: the table's figures, such as "recall@10,ndcg@10,rare_recall@10". The default is every test
            metric, or with several data sets those at the list length of `valid_metric`.
        latex_label: the LaTeX table's label. The default is "tab:" and the name of `output`.
        output: the folder for results.csv, results.md, results.tex, significance.csv, report.html and
            figures/.
        runs_dir: the folder for finished runs, in runs/ and saved/. The default is `output`. A run that it
            holds for the same data, settings and code is not trained again.
        config_files: YAML files of settings, each over those before it.
        **settings: as for `train`. Each applies to every model that has it. A dict under the name or the
            label of a model or a data set, such as `BPR={"learning_rate": 0.01}`, applies to that alone.

    Returns:
        What results.csv holds: a row for each data set, model, fold and seed. A failed run has an "error".

    Raises:
        UserError: for a wrong setting, before any training; and if no run finishes on a data set, the data
            changes meanwhile or the disk is full. Earlier results in `output` then stay as they are.
    """
    start_logging(settings.get("state"))
    folder, roster = Path(output), Roster.of(models)
    chosen = None if baseline is None else roster.label_of(baseline)
    flags = settings | ({} if dataset is None else {"dataset": dataset})
    sources = by_dataset(gather(config_files, {}), flags, roster.addressees)
    with stopping_on_disk_errors():
        plans = [
            _plan(name, roster, each, seeds, folds, Path(runs_dir or folder))
            for name, each in sources.items()
        ]
        layout = Layout.checked(columns, latex_label, folder, [plan.runs[0].config for plan in plans])
        make_folder(folder, "output")
        studies = _run_all(plans, chosen)
        write_files(folder, studies, {plan.dataset: plan.entrants for plan in plans}, layout)
    return joined([standings.results for standings in studies])


class _Planned(NamedTuple):
    label: str
    config: Config
    seeds: list[int]
    """The seeds that this run stands for: its own, or all of them if the seed changes nothing."""


class _Plan(NamedTuple):
    dataset: str
    entrants: list[Entrant]
    runs: list[_Planned]
    store: RunStore


def _plan(
    name: str | None, roster: Roster, sources: list[Source], seeds: Any, folds: Any, folder: Path
) -> _Plan:
    splits: list[Settings] = [{}]
    if folds is not None:
        splits = _fold_settings(
            folds, {key: value for each in sources for key, value in each.settings.items()}
        )
        sources = [*sources, Source({"protocol": "future"}, False)]
    entrants, runs = enter(roster, sources), []
    for label, own in entrants:
        for split in splits:
            given = {"checkpoint_dir": str(folder / "saved")} | own | split
            example = configure(given)
            listed = _seed_list(seeds, example["seed"])
            configs = [configure(given | {"seed": seed}) for seed in listed]
            if _is_deterministic(example):
                runs.append(_Planned(label, configs[0], listed))
            else:
                runs += [_Planned(label, config, [config["seed"]]) for config in configs]
    store = RunStore(folder / "runs", {run.label: run.config for run in runs}.values())
    return _Plan(name or runs[0].config["dataset"], entrants, runs, store)


def _is_deterministic(config: Config) -> bool:
    counts = config["model"] in DETERMINISTIC and not (config.own_class or config["evidence"])
    return counts and ranks_all(config) and not is_stock(config)


def _run_all(plans: list[_Plan], baseline: str | None) -> list[Standings]:
    """A failure spares the other runs."""
    outcomes: dict[str, list[Outcome]] = {plan.dataset: [] for plan in plans}
    every = [(plan, run) for plan in plans for run in plan.runs]
    for number, (plan, (label, config, seeds)) in enumerate(every, 1):
        fold, run, reason = config["fold"] or 0, None, ""
        name = label + (f" on {plan.dataset}" if len(plans) > 1 else "") + (f", fold {fold}" if fold else "")
        getLogger().info("Run %d of %d: %s, seed %d", number, len(every), name, seeds[0])
        try:
            run = plan.store.finished(config, partial(_broken_down, config["epochs"] == "auto"))
        except Exception as error:
            reason = failure_reason(name, error)
        outcomes[plan.dataset] += [
            Outcome(label, fold, seed, run, reason, seed != seeds[0]) for seed in seeds
        ]
    for dataset, each in outcomes.items():
        if all(outcome.run is None for outcome in each):
            where = f" on {dataset}" if len(plans) > 1 else ""
            raise UserError(f"No run finished{where}. {each[0].label}: {each[0].error}")
    return [Standings(dataset, each, baseline) for dataset, each in outcomes.items()]


def _fold_settings(folds: Any, given: Mapping[str, Any]) -> list[Settings]:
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


def _broken_down(auto_epochs: bool, run: Run) -> Finished:
    if not run.record["test_result"]:
        raise UserError("The split leaves no rows to test on.")
    return Finished(run.record | {"auto_epochs": auto_epochs}, by_user(run), by_target(run))
