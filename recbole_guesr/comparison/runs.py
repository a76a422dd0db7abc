"""What the runs of a comparison or a search share: a store for reuse, and a reason for each failure."""

import errno
import gc
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from logging import getLogger
from pathlib import Path

import torch
from recbole.config import Config

from recbole_guesr.comparison import outcomes
from recbole_guesr.comparison.fingerprint import fingerprint
from recbole_guesr.comparison.outcomes import Finished
from recbole_guesr.errors import UserError
from recbole_guesr.files import digest, make_folder
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.loaders.reading import data_digest
from recbole_guesr.training.run import Run, run

# Where files lie and what is logged change no result.
_INERT_KEYS = {"data_path", "checkpoint_dir", "show_progress", "state", "log_wandb", "wandb_project"}
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_REASON_LENGTH = 300


class DataChangedError(UserError):
    """The runs of one call would not all see the same data."""


class RunStore:
    """A folder of finished runs, each under a name that changes with its data, settings and code.

    `examples` has a Config for each model of the call. Their data and code are looked at before any run.
    """

    def __init__(self, folder: Path, examples: Iterable[Config]) -> None:
        self.folder, examples = folder, list(examples)
        self._data = {data_digest(config): config for config in examples}
        self._code = {config.model_class: fingerprint(config.model_class) for config in examples}
        make_folder(folder, "output")

    def finished(self, config: Config, keep: Callable[[Run], Finished]) -> Finished:
        """The stored run of these settings; or else what `keep` takes from a new one."""
        data = data_digest(config)
        if data not in self._data:
            self._check_data()
            self._data[data] = config  # these settings read files that the earlier ones did not
        path = self.folder / f"{self._name(config, data)}.npz"
        stored = outcomes.load(path)
        if stored and (checkpoint := _whole_checkpoint(stored, config)):
            getLogger().info("Reusing %s", path)
            return stored._replace(record=stored.record | {"checkpoint": checkpoint})
        # A loader refers to itself, so only the collector frees the data of the run before.
        gc.collect()
        # torch's first optimiser imports its compiler, which would add seconds to the first run.
        torch.optim.SGD([torch.zeros(1)])
        new = keep(run(config, lambda *_: self._check_data()))
        outcomes.save(new, path)
        return new

    def _check_data(self) -> None:
        for data, config in self._data.items():
            if data_digest(config) != data:
                raise DataChangedError(
                    f"The files of {config['dataset']} changed between two runs, whose results could not "
                    "be compared. Run the command again when they stay as they are."
                )

    def _name(self, config: Config, data: str) -> str:
        """From every resolved setting, defaults included, and the contents of any file that one names."""
        settings = {
            key: digest([Path(value)]) if _names_file(key, value) else value
            for key, value in config.final_config_dict.items()
            if value is not None and key not in _INERT_KEYS
        }
        code = self._code.get(config.model_class) or fingerprint(config.model_class)
        key = hashlib.sha256(json.dumps([data, code, settings], sort_keys=True, default=str).encode())
        readable = "-".join(str(part) for part in (config["model"], config["variant"]) if part)
        return re.sub(r"[^\w+-]", "_", f"{readable}-seed{config['seed']}-{key.hexdigest()[:16]}")


def failure_reason(name: str, error: Exception) -> str:
    """Log a failed run, and return its reason in one line. A fault that all runs share is raised again."""
    if isinstance(error, DataChangedError) or _is_disk_full(error) or _is_disk_full(error.__cause__):
        raise error
    expected = isinstance(error, UserError)
    text = str(error) if expected else f"{type(error).__name__}: {error}"
    reason = "".join(filter(str.isprintable, " ".join(text.split())))
    getLogger().warning("%s failed: %s", name, reason, exc_info=not expected)
    return reason if len(reason) <= _MAX_REASON_LENGTH else reason[:_MAX_REASON_LENGTH] + "..."


@contextmanager
def stopping_on_disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Stopped: {error}. The finished runs are kept, so the same command goes on from there."
        ) from error


def _is_disk_full(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_FULL


def _names_file(key: str, value: object) -> bool:
    return key.endswith(("_path", "_file")) and isinstance(value, str) and Path(value).is_file()


def _whole_checkpoint(stored: Finished, config: Config) -> str | None:
    """Where the run's checkpoint is now, since the output folder may have moved."""
    recorded = Path(stored.record["checkpoint"])
    for path in (Path(config["checkpoint_dir"]) / recorded.name, recorded):
        with suppress(UserError):
            load_checkpoint(path)
            return str(path)
    getLogger().warning("%s is missing or damaged, so that run is trained again.", recorded)
    return None
