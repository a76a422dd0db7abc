"""Checkpoints that torch's weights-only loader opens, written atomically under unique names."""

import secrets
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import recbole.trainer.trainer
import recbole.utils.utils
import torch
from recbole.trainer import TraditionalTrainer
from recbole.utils import enum_type, get_local_time
from scipy import sparse

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.host.patching import Overlay, substitute, wrap
from recbole_guesr.serving.saving import StoredConfig, save_checkpoint

_writes_events = ContextVar("writes_events", default=True)


def install() -> None:
    torch.serialization.add_safe_globals(_data_classes())
    torch.serialization.register_package(19, lambda _storage: None, _keep_on_cpu_if_gpu_is_missing)
    saving = Overlay(torch, save=lambda state, path, **_pickle_options: save_checkpoint(state, path))
    substitute(recbole.trainer.trainer, "torch", saving)
    substitute(recbole.trainer.trainer, "get_local_time", unique_time)
    wrap(recbole.utils.utils, "get_tensorboard", _one_event_writer)
    wrap(TraditionalTrainer, "__init__", _validate_the_only_epoch)


def unique_time() -> str:
    """RecBole's time stamp for a file name, with a suffix that tells apart runs of the same second."""
    return f"{get_local_time()}-{secrets.token_hex(3)}"


def load_checkpoint(path: str | Path, mapped: bool = False) -> Any:
    """A torch file's contents, on the CPU, weights-only. UserError if it is damaged or holds code.

    Tensors that are `mapped` cost memory only when they are read, and keep the file open.
    """
    try:
        # torch does not look at the archive's checksums.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise zipfile.BadZipFile
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except OSError as error:
        raise UserError(f"Cannot read the model file {path}: {error.strerror}.") from error
    except UnpicklingError as error:
        raise UserError(
            f"{path} is not a model file of this release: it holds objects that could run code, so it was "
            "not opened. Use a file that `recbole-guesr train` saved."
        ) from error
    except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
        raise UserError(
            f"{path} is truncated, damaged or not a model file. Use a whole file that `train` saved."
        ) from error


def _keep_on_cpu_if_gpu_is_missing(storage: Any, location: str) -> Any:
    """RecBole loads with no `map_location`. torch asks this just before its own CUDA loader, at 20."""
    return storage if is_missing_gpu(location) else None


def is_missing_gpu(device: str) -> bool:
    return device.startswith("cuda") and (torch.device(device).index or 0) >= torch.cuda.device_count()


def _data_classes() -> list[Any]:
    """What RecBole's checkpoints hold beside tensors. None of it runs code when it is loaded."""
    enums = [each for each in vars(enum_type).values() if isinstance(each, type) and Enum in each.__bases__]
    numbers = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
    rebuilders = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    matrices = [sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix, np.ndarray, np.matrix]
    return [StoredConfig, np.dtype, *enums, *numbers, *rebuilders, *matrices]


def _validate_the_only_epoch(original: Callable[..., None], trainer: Any, *args: Any, **kwargs: Any) -> None:
    """These models train for one epoch, so a larger `eval_step` would never save them."""
    original(trainer, *args, **kwargs)
    trainer.eval_step = min(trainer.eval_step, 1)


def _one_event_writer(original: Callable[..., Any], logger: Any) -> Any:
    """Only the first worker writes TensorBoard events, and a run goes on where none can be written."""
    if workers.rank() == 0 and _writes_events.get():
        with suppress(OSError):
            return original(logger)
    return _NoEventWriter()


@contextmanager
def without_events() -> Iterator[None]:
    """A trainer that is made in this block leaves no TensorBoard folder behind."""
    token = _writes_events.set(False)
    try:
        yield
    finally:
        _writes_events.reset(token)


class _NoEventWriter:
    def __getattr__(self, _name: str) -> Callable[..., None]:
        return lambda *_args, **_kwargs: None
