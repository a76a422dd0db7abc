"""The processes of a `torchrun` job. A run without `torchrun` is a job of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import distributed

Value = TypeVar("Value")


def launched() -> int:
    """How many workers `torchrun` started."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def local_rank() -> int:
    """This worker's number on its machine."""
    return int(os.environ.get("LOCAL_RANK", 0))


def count() -> int:
    """How many workers have joined."""
    return distributed.get_world_size() if _joined() else 1


def rank() -> int:
    """This worker's number. Worker 0 writes the files."""
    return distributed.get_rank() if _joined() else 0


@contextmanager
def joined() -> Iterator[None]:
    """Connect the launched workers. Tensors on a CPU travel by gloo, and those on a GPU by nccl."""
    if launched() == 1 or _joined():
        yield
        return
    on_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    yield
    distributed.barrier()
    distributed.destroy_process_group()


@contextmanager
def first_on_each_machine() -> Iterator[None]:
    """Let one worker of each machine go through the block before the others, as for a download."""
    if count() > 1 and local_rank():
        distributed.barrier()
    yield
    if count() > 1 and not local_rank():
        distributed.barrier()


def from_first(value: Value) -> Value:
    """Worker 0's value, on every worker."""
    box = [value]
    if count() > 1:
        distributed.broadcast_object_list(box, src=0)
    return box[0]


def from_all(value: Value) -> list[Value]:
    """Every worker's value, in order of rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
