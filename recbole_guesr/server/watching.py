"""The model that is being served, and its replacement when its file changes."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple

from recbole_guesr.errors import UserError
from recbole_guesr.serving.choosing import choose_file
from recbole_guesr.serving.loading import load
from recbole_guesr.serving.recommender import Recommender

SECONDS_BETWEEN_LOOKS = 0.25
_log = logging.getLogger(__name__)

Stamps = dict[Path, tuple[int, ...]]


class Served(NamedTuple):
    """`number` counts the models that have been served, from 1."""

    model: Recommender
    path: Path
    stamp: tuple[int, ...] | None
    number: int


class Watcher:
    """A request takes `served` once, so it is answered by one model from start to end.

    Attributes:
        stale: whether the latest change to the files left nothing to load, so that an older model serves.
    """

    def __init__(self, source: Path, **loading: Any) -> None:
        """`source` is a file or a folder, and `loading` is for `load`."""
        self._source, self._loading, self.stale = source, loading, False
        self._tried = self._last_seen = self._stamps()
        self.served = self._ready(self._choose(), number=1)

    def look(self) -> None:
        """Load the files if they have changed, and have since stood still for one look."""
        before, self._last_seen = self._last_seen, self._stamps()
        if self._last_seen != before or self._last_seen == self._tried:
            return
        self._tried = self._last_seen
        try:
            path = self._choose()
            if (path, self._tried.get(path)) != (self.served.path, self.served.stamp):
                self.served = self._ready(path, self.served.number + 1)
                _log.info("Now serving %s, as model %d.", path, self.served.number)
            self.stale = False
        except Exception as error:
            self.stale = True
            cause = error if isinstance(error, UserError) else f"Loading raised {type(error).__name__}."
            _log.warning("%s Model %d is still being served.", cause, self.served.number)
        gc.collect()  # a dropped model may hold cycles, and a server makes too few objects to set this off

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep looking in a thread, until the block ends."""
        stop = Event()

        def keep_looking() -> None:
            while not stop.wait(SECONDS_BETWEEN_LOOKS):
                self.look()

        thread = Thread(target=keep_looking, name="watcher")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _stamps(self) -> Stamps:
        """`cp -p` and rsync keep a file's time of modification, but not its time of change."""
        stamps: Stamps = {}
        with suppress(OSError):  # loading says what is wrong
            for path in self._source.glob("[!.]*.pth") if self._source.is_dir() else [self._source]:
                stamps[path] = ()
                with suppress(OSError):
                    found = path.stat()
                    stamps[path] = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return stamps

    def _choose(self) -> Path:
        return choose_file(self._source, self._loading.get("model_class"))

    def _ready(self, path: Path, number: int) -> Served:
        model = load(path, mapped=False, **self._loading)  # the file may be overwritten at any moment
        _warm_up(model)
        return Served(model, path, self._tried.get(path), number)


def _warm_up(model: Recommender) -> None:
    """A first call of each kind builds tables and may compile, which no request should wait for."""
    user, item, ignore = model.user_ids[0], model.item_ids[0], lambda _: None
    model.recommend(user, warn=ignore)
    for call in (
        partial(model.recommend, user, explain=True, details=True),
        partial(model.recommend, history=[[item], []]),
        partial(model.recommend, user, categories="any"),
        partial(model.similar_items, item),
    ):
        with suppress(UserError):  # not every model gives all of these
            call(warn=ignore)
