"""Checkpoints that torch's weights-only loader opens, written atomically under unique names."""

import secrets
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import recbole.trainer.trainer
import torch
from recbole.config import Config
from recbole.trainer import TraditionalTrainer
from recbole.utils import enum_type, get_local_time
from scipy import sparse

from recbole_guesr.files import atomic_writer
from recbole_guesr.host.patching import wrap


def install() -> None:
    Config.__getstate__ = _plain_state
    Config.yaml_loader = Config._build_yaml_loader(None)
    torch.serialization.add_safe_globals(_data_classes())
    recbole.trainer.trainer.torch = _TorchForTrainers()
    recbole.trainer.trainer.get_local_time = lambda: f"{get_local_time()}-{secrets.token_hex(3)}"
    wrap(TraditionalTrainer, "__init__", _validate_the_only_epoch)


def save_checkpoint(state: dict[str, Any], path: str | Path) -> None:
    """`torch.save`, whole or not at all, in the one pickle protocol that loads weights-only."""
    with atomic_writer(path) as file:
        torch.save(state, file)


class _TorchForTrainers:
    """The `torch` that RecBole's trainers see: the real one but for `save`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def save(self, state: dict[str, Any], path: str, **_pickle_options: Any) -> None:
        save_checkpoint(state, path)


def _plain_state(config: Config) -> dict[str, Any]:
    """A Config's values without its classes, which a checkpoint must not name."""
    state = {key: value for key, value in vars(config).items() if key not in ("yaml_loader", "model_class")}
    return {key: _plain(value) for key, value in state.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, type):
        return value.__name__
    return str(value) if isinstance(value, Path) else value


def _data_classes() -> list[Any]:
    """What RecBole's checkpoints hold beside tensors. None of it runs code when it is loaded."""
    enums = [each for each in vars(enum_type).values() if isinstance(each, type) and Enum in each.__bases__]
    numbers = [type(np.dtype(code)) for code in "?bhilqBHILQefd"]
    rebuilders = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    matrices = [sparse.csr_matrix, sparse.csc_matrix, sparse.coo_matrix, np.ndarray, np.matrix]
    return [Config, np.dtype, *enums, *numbers, *rebuilders, *matrices]


def _validate_the_only_epoch(original: Callable[..., None], trainer: Any, *args: Any, **kwargs: Any) -> None:
    """These models train for one epoch, so a larger `eval_step` would never save them."""
    original(trainer, *args, **kwargs)
    trainer.eval_step = min(trainer.eval_step, 1)
