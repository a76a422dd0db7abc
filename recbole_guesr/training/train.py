"""The `train` call: one run that can be stopped at any moment and resumed."""

import gc
from functools import partial
from logging import getLogger
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.utils import ModelType

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.training.configuration import ConfigFiles, gather
from recbole_guesr.training.journal import Journal, read_journal
from recbole_guesr.training.record import Loaders, Record, write_record
from recbole_guesr.training.refit import refit_model
from recbole_guesr.training.resume import check_data, has_epochs_left, opened
from recbole_guesr.training.run import prepare, run, start_logging
from recbole_guesr.training.state import restore_snapshot, take_snapshot
from recbole_guesr.training.trainer import RecordingTrainer


def train(
    model: str | type | None = None,
    dataset: Any = None,
    *,
    config_files: ConfigFiles = (),
    refit: bool = False,
    resume: str | Path | None = None,
    **settings: Any,
) -> Record:
    """Train and test one model, and save a .pth, a .json and a .resume file in `checkpoint_dir`.

    Args:
        model: a name of the plugin's or RecBole's, an import path such as "mymodel.MySASRec", or a
            class. The default is GUESR.
        dataset: the name of a folder under `data_path` or of a hosted data set, a table's path, or a
            DataFrame. The default is ml-100k.
        config_files: YAML files of settings, each over those before it.
        refit: whether to train again after the test, on all rows and for the best epoch's number of
            epochs, and keep that model in the .pth. The metrics stay those of the model before it.
        resume: a `checkpoint_dir` or a .resume file, whose run goes on after its last finished epoch.
            A DataFrame or a class of your own must be given again.
        **settings: RecBole's keys and the plugin's, such as `protocol="time"` or `variant="paper"`. They
            outrank `config_files`. With a table or a DataFrame, also `items` and the options of `convert`.

    Returns:
        What the .json holds, such as "test_result" and "checkpoint".

    Raises:
        UserError: if a setting or a file is wrong, or the disk is full.
    """
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    given = gather(config_files, settings | named)
    with workers.joined():
        start_logging("error" if workers.rank() else given.get("state"))
        with opened(given, refit, Path(resume) if resume else None) as (config, journal):
            try:
                return _finish(config, journal)
            except OSError as error:
                raise UserError(f"The run stopped: {error}.{_advice(journal)}") from error
            except KeyboardInterrupt:
                raise KeyboardInterrupt(_advice(journal)) from None


def _advice(journal: Journal) -> str:
    if not journal.path.exists():
        return ""
    return f" --resume={journal.path.parent} goes on from the last finished epoch."


def _finish(config: Config, journal: Journal) -> Record:
    """Do whatever of training, testing and refitting the journal does not show as done."""
    record = journal.record
    if record is None or has_epochs_left(journal, config):
        record = run(config, partial(_keep_journal, journal), final=not journal.refit).record
        can_go_on = (
            workers.rank() == 0 and not journal.refit and config["MODEL_TYPE"] != ModelType.TRADITIONAL
        )
        gc.collect()  # a loader refers to itself, so only the collector frees the run
        journal.save(read_journal(journal.path).snapshot if can_go_on else None, record)
    else:
        getLogger().info("Its training and test are finished.")
    record["checkpoint"] = journal.checkpoint
    if journal.refit and "refit" not in record:
        # The refitted model has seen the test rows, so this run must never be tested again.
        journal.save(None, record)
        dataset = prepare(config)[2]._dataset
        check_data(journal, config)
        record["refit"] = refit_model(config, dataset, record["best_epoch"], journal.checkpoint)
        write_record(record)
        journal.save(None, record)
    return record


def _keep_journal(journal: Journal, trainer: RecordingTrainer, loaders: Loaders) -> None:
    config, loader = trainer.config, loaders[0]
    check_data(journal, config)
    # A later release may derive these by other rules.
    automatic = [key for key, value in journal.settings.items() if value == "auto"]
    derived = {key: config[key] for key in automatic if config[key] != "auto"}
    journal.settings |= derived
    journal.derived += derived
    if journal.snapshot:
        try:
            restore_snapshot(trainer, loader, config["device"], journal.snapshot)
        except RuntimeError as error:
            raise UserError(f"{journal.path} does not fit the model's present code: {error}") from error
    journal.save(journal.snapshot)
    trainer.saved_model_file = journal.checkpoint
    if workers.rank() == 0:  # a .json marks a finished run, which this one no longer is
        journal.path.with_suffix(".json").unlink(missing_ok=True)
    trainer.after_epoch = lambda: journal.save(take_snapshot(trainer, loader, config["device"]))
