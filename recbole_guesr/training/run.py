"""Train and test one model."""

import gc
import json
import logging
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.utils import ModelType, init_seed

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder, write_text
from recbole_guesr.training import resume as journals
from recbole_guesr.training.configuration import ConfigFiles, gather
from recbole_guesr.training.distributed import check_distributable
from recbole_guesr.training.record import Loaders, Record, make_record
from recbole_guesr.training.refit import check_refit, refit_model
from recbole_guesr.training.resume import Journal
from recbole_guesr.training.snapshots import restore_snapshot, take_snapshot
from recbole_guesr.training.trainer import RecordingTrainer, recording_trainer


class Run(NamedTuple):
    """A finished run. The trainer holds the best model, and its evaluator what the test collected."""

    record: Record
    trainer: RecordingTrainer
    loaders: Loaders


def train(
    model: str | type | None = None,
    dataset: str | None = None,
    *,
    config_files: ConfigFiles = (),
    refit: bool = False,
    resume: str | Path | None = None,
    **settings: Any,
) -> Record:
    """Train and test a plugin or stock model; save a .pth and a .json in `checkpoint_dir`.

    `settings` are RecBole's keys and the plugin's, such as `protocol="time"`, and outrank
    `config_files`. Returns what the .json holds. Raises `UserError` for a wrong setting or file.

    With `refit`, the .pth then gets a model trained on all rows for the best epoch's number of
    epochs. The metrics stay those of the model before it.

    `resume` is the `checkpoint_dir` of a run to take up after its last finished epoch.
    """
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    given = gather(config_files, settings | named)
    with workers.joined():
        start_logging("error" if workers.rank() else given.get("state"))
        config, journal = (
            journals.resume(Path(resume), given, refit) if resume else journals.begin(given, refit)
        )
        if workers.count() > 1:
            check_distributable(config)
        if journal.refit:
            check_refit(config)
        try:
            return _finish(config, journal)
        except (OSError, KeyboardInterrupt) as error:
            advice = f" --resume={journal.path.parent} goes on from the last finished epoch."
            advice *= journal.path.exists()
            if isinstance(error, OSError):
                raise UserError(f"The run stopped: {error}.{advice}") from error
            raise KeyboardInterrupt(advice) from None


def run(config: Config, journal: Journal | None = None) -> Run:
    """The steps of RecBole's `run_recbole`, seeded as it seeds them, with a record of the run."""
    if workers.rank() == 0:
        make_folder(Path(config["checkpoint_dir"]), "checkpoint_dir")
    start = perf_counter()
    loaders = prepare(config)
    train_data, valid_data, test_data = loaders
    init_seed(config["seed"], config["reproducibility"])
    trainer = recording_trainer(config, config.model_class(config, train_data._dataset).to(config["device"]))
    setup_seconds = perf_counter() - start
    show_progress = config["show_progress"] and workers.rank() == 0
    try:
        if journal:
            _keep_journal(trainer, train_data, journal)
        trainer.fit(train_data, valid_data, verbose=False, show_progress=show_progress)
        test_result = trainer.evaluate(test_data, show_progress=show_progress)
    finally:
        trainer.tensorboard.close()
    record = make_record(config, loaders, trainer, test_result) | {"setup_seconds": setup_seconds}
    _write_record(record)
    if journal:
        can_go_on = not (
            trainer.stopped_early or journal.refit or config["MODEL_TYPE"] == ModelType.TRADITIONAL
        )
        journal.save(journal.snapshot if can_go_on else None, record)
    return Run(record, trainer, loaders)


def prepare(config: Config) -> Loaders:
    """The training, validation and test loaders. RecBole's own split draws on the global seed."""
    init_seed(
        config["seed"] if config["split_seed"] is None else config["split_seed"], config["reproducibility"]
    )
    return data_utils.data_preparation(config, data_utils.create_dataset(config))


def start_logging(level: str | None) -> None:
    """Log to stderr, unless the program has set logging up itself."""
    handler = logging.StreamHandler()
    # RecBole's coloured notes restate the settings, which the .json holds. faiss notes each build it tries.
    handler.addFilter(
        lambda entry: entry.levelno != logging.INFO or (entry.name == "root" and "\033" not in str(entry.msg))
    )
    number = logging.getLevelName(str(level or "info").upper())
    logging.basicConfig(
        level=number if isinstance(number, int) else logging.INFO, format="%(message)s", handlers=[handler]
    )


def _finish(config: Config, journal: Journal) -> Record:
    """Do whatever of training, testing and refitting the journal does not show as done."""
    record = journal.record
    if record is None or (journal.snapshot and journal.snapshot["next_epoch"] < config["epochs"]):
        record = run(config, journal).record
    else:
        logging.getLogger().info("Its training and test are finished.")
    # The folder may have moved since the record was made.
    record["checkpoint"] = str(journal.path.with_name(Path(record["checkpoint"]).name))
    if journal.refit and "refit" not in record:
        # The refitted model has seen the test rows, so this run must never be tested again.
        journal.save(None, record)
        gc.collect()  # a loader refers to itself, so only the collector frees the run before
        dataset = prepare(config)[0]._dataset
        record["refit"] = refit_model(config, dataset, record["best_epoch"], record["checkpoint"])
        _write_record(record)
        journal.save(None, record)
    return record


def _keep_journal(trainer: RecordingTrainer, train_data: Any, journal: Journal) -> None:
    trainer.saved_model_file = journal.checkpoint
    # A later release may derive these by other rules.
    journal.settings |= {
        key: trainer.config[key] for key, value in journal.settings.items() if value == "auto"
    }
    if journal.snapshot:
        restore_snapshot(trainer, train_data, journal.snapshot)
    trainer.between_epochs = lambda done: journal.save(
        take_snapshot(trainer, train_data, done) if done else None
    )


def _write_record(record: Record) -> None:
    if workers.rank() == 0:
        write_text(Path(record["checkpoint"]).with_suffix(".json"), json.dumps(record, indent=2) + "\n")
