"""Begin a run with a journal, or take one up again if it is still the same run."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, combinations, islice
from logging import getLogger
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.utils import ModelType

from recbole_guesr import workers
from recbole_guesr.conversion.source import TABLE_KEYS, names_table
from recbole_guesr.errors import UserError
from recbole_guesr.files import digest
from recbole_guesr.host.checkpoints import load_checkpoint, unique_time
from recbole_guesr.host.contract import model_defaults
from recbole_guesr.host.lookup import find_model, is_own, model_names
from recbole_guesr.loaders.reading import data_digest, data_files
from recbole_guesr.models.registry import register
from recbole_guesr.serving.saving import StoredConfig
from recbole_guesr.settings.literals import plain
from recbole_guesr.training.configuration import as_written, configure, import_path
from recbole_guesr.training.distributed import check_distributable
from recbole_guesr.training.journal import SUFFIX, Journal, latest_journal, locked, read_journal
from recbole_guesr.training.refit import check_refit
from recbole_guesr.training.run import load_table, prepare

# Where a run goes on and for how long. Any other setting would make it another run.
LIMITS = ("epochs", "stopping_step")
CHANGEABLE = (*LIMITS, "data_path", "use_gpu", "gpu_id", "show_progress", "state")
_MAX_FILE_SETS = 16


@contextmanager
def opened(given: dict[str, Any], refit: bool, place: Path | None) -> Iterator[tuple[Config, Journal]]:
    """The run to resume from `place`, or else a new one, which no other process can open meanwhile.

    If `place` holds no run, a command that names its data set begins there. So one command serves a job
    that may be started again at any moment.
    """
    register()
    path = place and workers.from_first(latest_journal(place))
    if path:
        with locked(path):
            journal = workers.from_first(None if workers.rank() else read_journal(path))
            assert journal is not None
            yield _resume(journal, given, refit), journal
        return
    if place:
        if "dataset" not in given or place.suffix == SUFFIX:
            raise UserError(
                f"{place} holds no run to resume. A run stopped before its first epoch starts afresh."
            )
        getLogger().info("%s holds no run to resume, so one begins there.", place)
        given = given | {"checkpoint_dir": str(place)}
    config, journal = _begin(given, refit)
    with locked(journal.path):
        yield config, journal


def has_epochs_left(journal: Journal, config: Config) -> bool:
    """Whether the journal holds a state from which these settings train further."""
    state = journal.snapshot
    return (
        state is not None
        and state["next_epoch"] < config["epochs"]
        and state["progress"]["cur_step"] <= config["stopping_step"]
    )


def check_data(journal: Journal, config: Config) -> None:
    """Refuse data other than what the run began with."""
    present = data_digest(config)
    if present != journal.data and journal.data not in _digests_with_unread_files(config):
        raise UserError(
            f"The data has changed since {journal.path} began. Restore {config['dataset']}, or train afresh."
        )
    journal.data = present


def _begin(given: dict[str, Any], refit: bool) -> tuple[Config, Journal]:
    """The model's defaults are kept with the run, so that a later release resumes the same run."""
    given = load_table(given)
    with workers.first_on_each_machine():
        config = configure(given)
        data = data_digest(config)
    if len(set(workers.from_all(data))) > 1:
        raise UserError(f"The workers have different copies of {config['dataset']}.")
    _check_supported(config, refit)
    settings = {key: config.internal_config_dict[key] for key in model_defaults(config.model_class)}
    kept = ("model", "dataset", "exclude_seen", "take_in_validation")
    settings |= {key: config[key] for key in kept if config[key] is not None} | given
    settings |= {"protocol": config["protocol"], "data_path": Path(config["data_path"]).parent}
    name = workers.from_first(f"{config['model']}-{unique_time()}{SUFFIX}")
    path = Path(config["checkpoint_dir"]) / name
    return config, Journal(path, as_written(settings), data, refit, own_class=config.own_class)


def _resume(journal: Journal, given: dict[str, Any], refit: bool) -> Config:
    given = given | {"checkpoint_dir": str(journal.path.parent)}
    if given.get("epochs") == "auto":  # it keeps the number that it has
        del given["epochs"]
    journal.settings |= {key: given[key] for key in (*CHANGEABLE, "checkpoint_dir") if key in given}
    model, source = _model_again(journal, given.pop("model", None)), {}
    if names_table((journal.settings | given).get("dataset"), journal.settings["data_path"]):
        # A table is known by its contents, so it may have moved or come as a DataFrame.
        source = {key: given.pop(key) for key in ("dataset", *TABLE_KEYS) if key in given}
    elif "dataset" not in journal.settings:
        raise UserError(f"{journal.path} ran on a DataFrame. Pass it again: train(dataset=..., resume=...).")
    settings = load_table(journal.settings | source | {"model": model})
    config = configure(settings)
    _check_supported(config, refit)
    for key, value in plain(given).items():
        kept = journal.settings.get(key, config[key])
        if value != kept and not (value == "auto" and _was_auto(journal, settings, key)):
            raise UserError(
                f"{journal.path} ran with {key}={kept!r}, not {value!r}. "
                f"A resumed run can change only {', '.join(CHANGEABLE)}."
            )
    check_data(journal, config)
    _check_limits(journal, config)
    if workers.rank() == 0:
        _check_checkpoint(journal, config)
    journal.refit |= refit
    getLogger().info("Resuming %s", journal.path)
    return config


def _model_again(journal: Journal, model: str | type | None) -> str | type:
    """A file must never cause an import, so a user's own class has to come from the caller."""
    kept = journal.settings["model"]
    if model is None:
        if kept not in model_names():
            raise UserError(f"{journal.path} ran your own class. Name it again, as in --model={kept}.")
        return kept
    found = find_model(model)
    names = {found.__name__, import_path(found).rpartition(".")[2]}
    if kept.rpartition(".")[2] not in names or journal.own_class not in (None, is_own(found)):
        raise UserError(f"{journal.path} ran with model={kept}, not {found.__module__}.{found.__name__}.")
    return found


def _check_supported(config: Config, refit: bool) -> None:
    if workers.count() > 1:
        check_distributable(config)
    if refit:
        check_refit(config)


def _was_auto(journal: Journal, settings: dict[str, Any], key: str) -> bool:
    """Whether the run derived this setting, or was given the very value that it would derive."""
    if key in journal.derived:
        return True
    config = configure(settings | {key: "auto"})
    config.model_class(config, prepare(config)[0]._dataset)
    return config[key] == journal.settings.get(key)


def _check_limits(journal: Journal, config: Config) -> None:
    """Refuse an `epochs` or a `stopping_step` that can no longer take effect."""
    record, state = journal.record, journal.snapshot
    done = len(record["epoch_seconds"]) if record else state["next_epoch"] if state else 0
    if config["epochs"] < done:
        raise UserError(f"epochs={config['epochs']} comes too late: {journal.path} has trained for {done}.")
    if record is None or has_epochs_left(journal, config):
        return
    ran_with = record["settings"]
    changes = " and ".join(f"{key}={config[key]}" for key in LIMITS if config[key] != ran_with[key])
    if not changes:
        return
    refusal = f"{changes} can have no effect: {journal.path}"
    if journal.refit:
        raise UserError(f"{refusal} was refitted, so its model has seen the test rows. Train afresh.")
    if config["MODEL_TYPE"] == ModelType.TRADITIONAL:
        raise UserError(f"{refusal} is of a model that does not learn by epochs.")
    if done == config["epochs"]:
        raise UserError(f"{refusal} has trained for all its {done} epochs. Raise --epochs.")
    if state is None:
        refusal += " stopped early, and kept no state to go on from. Train afresh."
    else:
        refusal += f" stopped early. It goes on from --stopping_step={state['progress']['cur_step']} up."
    if config["stopping_step"] != ran_with["stopping_step"]:
        raise UserError(refusal)
    # A run begun with these epochs would have stopped early in the same way, so the result stands.
    getLogger().warning(refusal)


def _check_checkpoint(journal: Journal, config: Config) -> None:
    """The best weights are in the .pth alone, so look for them before any more training."""
    state = journal.snapshot
    validated = state and state["progress"]["valid_curve"]
    if journal.record or validated or (state and not has_epochs_left(journal, config)):
        try:
            checkpoint = load_checkpoint(journal.checkpoint)
        except UserError as error:
            fault = "truncated or damaged" if Path(journal.checkpoint).exists() else "missing"
            raise UserError(
                f"{journal.checkpoint} is {fault}, and it alone held the run's best weights. "
                f"Restore it, or delete {journal.path} and train afresh."
            ) from error
        if isinstance(checkpoint["config"], StoredConfig):
            raise UserError(
                f"`update` or `save` has replaced {journal.checkpoint}, and resuming its run would undo "
                "that. Train it further with `update --epochs=N`, or train afresh in another folder."
            )


def _digests_with_unread_files(config: Config) -> Iterator[str]:
    """The first release also hashed any file named after the data set, such as shop.source.json."""
    read = data_files(config)
    files = sorted(filter(Path.is_file, read[0].parent.iterdir())) if read else []
    unread = [each for each in files if each.name.startswith(f"{config['dataset']}.") and each not in read]
    sets = chain([unread], *(combinations(unread, size) for size in range(1, len(unread))))
    return (digest(sorted([*read, *extra])) for extra in islice(sets, _MAX_FILE_SETS))
