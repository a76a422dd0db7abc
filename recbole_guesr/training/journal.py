"""The .resume file beside a run's checkpoint: its settings, and its state after the last finished epoch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.files import make_folder, remove_drafts
from recbole_guesr.host.checkpoints import load_checkpoint, save_checkpoint
from recbole_guesr.migration import migrated_run
from recbole_guesr.training.record import Record
from recbole_guesr.training.state import Snapshot

SUFFIX = ".resume"
FORMAT_VERSION = 1


@dataclass
class Journal:
    """What the file at `path` holds.

    Attributes:
        data: the digest of the data that the run began with.
        snapshot: None before the first epoch ends, and once no more epochs can follow the `record`.
        record: None until the test is done.
        derived: the settings that were `auto`, and now hold what that gave.
        own_class: whether the model is a user's class. The first release did not record that.
    """

    path: Path
    settings: dict[str, Any]
    data: str
    refit: bool
    snapshot: Snapshot | None = None
    record: Record | None = None
    derived: list[str] = field(default_factory=list)
    own_class: bool | None = None

    @property
    def checkpoint(self) -> str:
        """Beside this file, wherever that has moved. RecBole's pre-training chooses a name of its own."""
        name = Path(self.record["checkpoint"]).name if self.record else f"{self.path.stem}.pth"
        return str(self.path.with_name(name))

    def save(self, snapshot: Snapshot | None, record: Record | None = None) -> None:
        """The snapshot stays in the file alone: it shares a trainer's tensors, which change or are freed."""
        self.snapshot, self.record = None, record
        if workers.rank() == 0:
            contents = {key: value for key, value in vars(self).items() if key != "path"}
            save_checkpoint({"format_version": FORMAT_VERSION, **contents, "snapshot": snapshot}, self.path)


def latest_journal(place: Path) -> Path | None:
    """`place` itself if it is a file; else the folder's latest .resume file, an unfinished one first."""
    paths = [place] if place.is_file() else place.glob(f"*{SUFFIX}")
    return max(
        paths,
        key=lambda each: (not each.with_suffix(".json").exists(), each.stat().st_mtime_ns),
        default=None,
    )


def read_journal(path: Path) -> Journal:
    """Call it under `locked`: it also deletes the drafts that a killed run left."""
    contents = load_checkpoint(path)
    if not isinstance(contents, dict) or not {"format_version", "snapshot"} <= contents.keys():
        raise UserError(f"{path} is not a {SUFFIX} file. Give --resume the run's checkpoint_dir.")
    if contents.pop("format_version") > FORMAT_VERSION:
        raise UserError(f"{path} comes from a newer release. Upgrade recbole-guesr.")
    for suffix in (SUFFIX, ".pth", ".json"):
        remove_drafts(path.with_suffix(suffix))
    return Journal(path, **migrated_run(contents))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep a run's files to the first worker of this job. The system frees the lock if that dies."""
    if workers.rank():
        yield
        return
    make_folder(path.parent, "checkpoint_dir")
    lock_file = path.with_name(f".{path.stem}.lock")
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"The run of {path} is still going. Wait for it to end, or stop it.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file; there filelock does so on release
            lock_file.unlink()
        lock.release()
