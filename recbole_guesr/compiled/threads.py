"""Share tasks among as many threads as torch has. Kernels and large numpy calls run without Python's lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Each task's result, in order. `work` should not call torch, which would start threads of its own."""
    threads = min(torch.get_num_threads(), len(tasks))
    if threads < 2:
        return list(map(work, tasks))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, tasks))
