"""The .resume file beside a run's checkpoint: its settings, and its state after the last finished epoch."""

from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.files import remove_drafts
from recbole_guesr.host.checkpoints import load_checkpoint, plain, save_checkpoint, unique_time
from recbole_guesr.host.layers import model_defaults
from recbole_guesr.loaders.reading import data_digest
from recbole_guesr.migration import migrated_run
from recbole_guesr.registration import register
from recbole_guesr.training.configuration import configure
from recbole_guesr.training.record import Record
from recbole_guesr.training.snapshots import Snapshot

SUFFIX = ".resume"
FORMAT_VERSION = 1
# Where a run goes on and for how long. Any other setting would make it another run.
CHANGEABLE = ("epochs", "stopping_step", "data_path", "use_gpu", "gpu_id", "show_progress", "state")


@dataclass
class Journal:
    """`snapshot` is None before the first epoch ends, and once no more epochs can follow the `record`."""

    path: Path
    settings: dict[str, Any]
    data: str
    refit: bool
    snapshot: Snapshot | None = None
    record: Record | None = None

    @property
    def checkpoint(self) -> str:
        return str(self.path.with_suffix(".pth"))

    def save(self, snapshot: Snapshot | None, record: Record | None = None) -> None:
        self.snapshot, self.record = snapshot, record
        if workers.rank() == 0:
            contents = {key: value for key, value in vars(self).items() if key != "path"}
            save_checkpoint({"format_version": FORMAT_VERSION, **contents}, self.path)


def begin(given: dict[str, Any], refit: bool) -> tuple[Config, Journal]:
    """A new run. The model's defaults are kept with it, so that a later release resumes the same run."""
    with workers.first_on_each_machine():
        config = configure(given)
        data = data_digest(config)
    if len(set(workers.from_all(data))) > 1:
        raise UserError(f"The workers have different copies of {config['dataset']}.")
    settings = {key: config.internal_config_dict[key] for key in model_defaults(config.model_class)}
    settings |= given | {key: config[key] for key in ("model", "dataset", "protocol")}
    settings["data_path"] = str(Path(config["data_path"]).parent)
    name = workers.from_first(f"{config['model']}-{unique_time()}{SUFFIX}")
    return config, Journal(Path(config["checkpoint_dir"]) / name, plain(settings), data, refit)


def resume(place: Path, given: dict[str, Any], refit: bool) -> tuple[Config, Journal]:
    """The run of a .resume file, or the latest in a folder, an unfinished one first.

    If there is none, a command that names its data set begins there. So one command serves a job
    that may be started again at any moment.
    """
    register()
    journal = workers.from_first(None if workers.rank() else _read_latest(place))
    if journal is None:
        if "dataset" not in given or place.suffix == SUFFIX:
            raise UserError(
                f"{place} holds no run to resume. A run stopped before its first epoch starts afresh."
            )
        getLogger().info("%s holds no run to resume, so one begins there.", place)
        return begin(given | {"checkpoint_dir": str(place)}, refit)
    given = given | {"checkpoint_dir": str(journal.path.parent)}
    journal.settings |= {key: given[key] for key in (*CHANGEABLE, "checkpoint_dir") if key in given}
    journal.refit |= refit
    own_class = {"model": given["model"]} if isinstance(given.get("model"), type) else {}
    config = configure(journal.settings | own_class)
    _check_same_run(journal, config, plain(given))
    getLogger().info("Resuming %s", journal.path)
    return config, journal


def _read_latest(place: Path) -> Journal | None:
    paths = [place] if place.is_file() else list(place.glob(f"*{SUFFIX}"))
    if not paths:
        return None
    path = max(paths, key=lambda each: (not each.with_suffix(".json").exists(), each.stat().st_mtime_ns))
    contents = load_checkpoint(path)
    if not isinstance(contents, dict) or not {"format_version", "snapshot"} <= contents.keys():
        raise UserError(f"{path} is not a {SUFFIX} file. Give --resume the run's checkpoint_dir.")
    if contents.pop("format_version") > FORMAT_VERSION:
        raise UserError(f"{path} comes from a newer release. Upgrade recbole-guesr.")
    journal = Journal(path, **migrated_run(contents))
    for suffix in (SUFFIX, ".pth", ".json"):
        remove_drafts(path.with_suffix(suffix))
    return journal


def _check_same_run(journal: Journal, config: Config, given: dict[str, Any]) -> None:
    for key, value in given.items():
        kept = journal.settings.get(key, config[key])
        if value not in (kept, "auto"):
            raise UserError(
                f"{journal.path} ran with {key}={kept!r}, not {value!r}. "
                f"A resumed run can change only {', '.join(CHANGEABLE)}."
            )
    if data_digest(config) != journal.data:
        raise UserError(
            f"The files in {config['data_path']} have changed since {journal.path} began. "
            "Restore them, or train afresh."
        )
