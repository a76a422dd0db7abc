"""Run a user's script with the plugin registered, in the processes that it spawns too."""

import runpy
import sys
from collections.abc import Callable, Sequence
from multiprocessing import spawn
from pathlib import Path
from typing import Any

from recbole_guesr.host.patching import wrap

Setup = Callable[[], None]


def run_script(script: str, arguments: Sequence[str], setup: Setup) -> None:
    """As `python script arguments`, after `setup`, which must be importable by name."""
    _set_up_here_and_in_children(setup)
    sys.argv[:] = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    runpy.run_path(script, run_name="__main__")


def _set_up_here_and_in_children(setup: Setup) -> None:
    """A spawned child unpickles its parent's preparation data before it imports the script."""
    setup()
    wrap(spawn, "get_preparation_data", lambda original, name: original(name) | {"setup": _OnArrival(setup)})


class _OnArrival:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_up_here_and_in_children, (self.setup,)
