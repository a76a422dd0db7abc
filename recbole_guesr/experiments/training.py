"""Train and test one model."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import Any, NamedTuple

from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.utils import init_seed

from recbole_guesr.errors import UserError
from recbole_guesr.experiments.configuration import ConfigFiles, configure, gather
from recbole_guesr.experiments.recording import RecordingTrainer, recording_trainer
from recbole_guesr.experiments.records import Loaders, Record, make_record
from recbole_guesr.experiments.refit import check_refit, refit_model
from recbole_guesr.files import write_text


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
    **settings: Any,
) -> Record:
    """Train and test a plugin or stock model; save a .pth and a .json in `checkpoint_dir`.

    `settings` are RecBole's keys and the plugin's, such as `protocol="time"`, and outrank
    `config_files`. Returns what the .json holds. Raises `UserError` for a wrong setting or file.

    With `refit`, the .pth then gets a model trained on all rows for the best epoch's number of
    epochs. The metrics stay those of the model before it.
    """
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    given = gather(config_files, settings | named)
    start_logging(given.get("state"))
    config = configure(given)
    if not refit:
        return run(config).record
    check_refit(config)
    record, _, (train_data, *_) = run(config)
    record["refit"] = refit_model(config, train_data._dataset, record["best_epoch"], record["checkpoint"])
    _write_record(record)
    return record


def run(config: Config) -> Run:
    """The steps of RecBole's `run_recbole`, seeded as it seeds them, with a record of the run."""
    _check_writable(Path(config["checkpoint_dir"]))
    start = perf_counter()
    loaders = prepare(config)
    train_data, valid_data, test_data = loaders
    init_seed(config["seed"], config["reproducibility"])
    trainer = recording_trainer(config, config.model_class(config, train_data._dataset).to(config["device"]))
    setup_seconds = perf_counter() - start
    try:
        trainer.fit(train_data, valid_data, verbose=False, show_progress=config["show_progress"])
        test_result = trainer.evaluate(test_data, show_progress=config["show_progress"])
    finally:
        trainer.tensorboard.close()
    record = make_record(config, loaders, trainer, test_result) | {"setup_seconds": setup_seconds}
    _write_record(record)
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
    # RecBole's coloured notes restate the settings, which the .json holds.
    handler.addFilter(lambda entry: entry.levelno != logging.INFO or "\033" not in str(entry.msg))
    number = logging.getLevelName(str(level or "info").upper())
    logging.basicConfig(
        level=number if isinstance(number, int) else logging.INFO, format="%(message)s", handlers=[handler]
    )


def _write_record(record: Record) -> None:
    write_text(Path(record["checkpoint"]).with_suffix(".json"), json.dumps(record, indent=2) + "\n")


def _check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to checkpoint_dir {folder}: {error.strerror}.") from error
