"""The steps of one run: prepare the data, build the model, train it, test it and record it."""

import logging
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from recbole.config import Config
from recbole.data import utils as data_utils
from recbole.utils import init_seed

from recbole_guesr import workers
from recbole_guesr.files import make_folder
from recbole_guesr.host.config import with_table
from recbole_guesr.memory import return_freed_memory
from recbole_guesr.models.standalone import mark_finished, stands_alone
from recbole_guesr.training.record import Loaders, Record, make_record, write_record
from recbole_guesr.training.trainer import RecordingTrainer, recording_trainer
from recbole_guesr.training.yardsticks import measure_beside

# The notes of these modules are said once, though a call may read its data and build its model many times.
_DESCRIBING_DATA = ("reading", "attributes", "resolve", "graph_contrast")
_said: set[str] = set()


class Run(NamedTuple):
    """A finished run. The trainer holds the best model, and its evaluator what the test collected."""

    record: Record
    trainer: RecordingTrainer
    loaders: Loaders


def run(
    config: Config,
    before_training: Callable[[RecordingTrainer, Loaders], None] | None = None,
    final: bool = True,
) -> Run:
    """The steps of RecBole's `run_recbole`, seeded as it seeds them, with a record of the run.

    `before_training` is called once all the data has been read, and the model and its trainer are built.
    The model file is marked as finished after the test, unless it is not `final` and will be replaced.
    """
    if workers.rank() == 0:
        make_folder(Path(config["checkpoint_dir"]), "checkpoint_dir")
    start = perf_counter()
    loaders = prepare(config)
    train_data, valid_data, test_data = loaders
    init_seed(config["seed"], config["reproducibility"])
    trainer = recording_trainer(config, config.model_class(config, train_data._dataset).to(config["device"]))
    return_freed_memory()
    setup_seconds = perf_counter() - start
    show_progress = config["show_progress"] and workers.rank() == 0
    try:
        if before_training:
            before_training(trainer, loaders)
        trainer.model.finished = False
        trainer.fit(train_data, valid_data, verbose=False, show_progress=show_progress)
        test_result = trainer.evaluate(
            test_data, load_best_model=trainer.saved_epoch is None, show_progress=show_progress
        )
        beside = measure_beside(trainer, test_data)
    finally:
        trainer.tensorboard.close()
    record = make_record(config, loaders, trainer, test_result, beside) | {"setup_seconds": setup_seconds}
    if final and workers.rank() == 0 and stands_alone(config.model_class, train_data._dataset):
        _mark_finished(trainer)
    write_record(record)
    return Run(record, trainer, loaders)


def _mark_finished(trainer: RecordingTrainer) -> None:
    """From memory where the file's model is there, since reading a large file would double it."""
    if trainer.saved_epoch is None:
        mark_finished(trainer.saved_model_file)
    else:
        trainer.model.finished = True
        trainer._save_checkpoint(trainer.saved_epoch, verbose=False)


def prepare(config: Config) -> Loaders:
    """The training, validation and test loaders. RecBole's own split draws on the global seed."""
    init_seed(
        config["seed"] if config["split_seed"] is None else config["split_seed"], config["reproducibility"]
    )
    return data_utils.data_preparation(config, data_utils.create_dataset(config))


def load_table(given: dict[str, Any]) -> dict[str, Any]:
    """The settings with their table, if they name one, read once for all runs. The log says how."""
    loaded = with_table(given)
    if loaded.get("dataset") is not given.get("dataset"):
        from recbole_guesr.conversion.reading import summarise  # imports DuckDB

        logging.getLogger().info(summarise(loaded["dataset"].data.report))
    return loaded


def start_logging(level: str | None) -> None:
    """Log to stderr, unless the program has set logging up itself."""
    handler = logging.StreamHandler()
    handler.addFilter(_is_news)
    _said.clear()
    number = logging.getLevelName(str(level or "info").upper())
    logging.basicConfig(
        level=number if isinstance(number, int) else logging.INFO, format="%(message)s", handlers=[handler]
    )


def _is_news(entry: logging.LogRecord) -> bool:
    """RecBole's coloured notes restate the settings, which the .json holds. Libraries' notes are noise."""
    if entry.levelno != logging.INFO:
        return True
    text = entry.getMessage()
    if entry.name != "root" or "\033" in text or text.startswith("Loading model structure") or text in _said:
        return False
    if entry.module in _DESCRIBING_DATA:
        _said.add(text)
    return True
