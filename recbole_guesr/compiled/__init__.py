"""Building blocks for numba kernels over a CPU tensor's memory, written so that their loops vectorise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

ONE, ZERO = np.float32(1), np.float32(0)


def kernel(function: Callable[..., Any], fastmath: bool = True) -> Any:
    """Compile a function at its first call. With `fastmath`, sums may be reordered, and must be finite."""
    build = partial(njit, function, nogil=True, fastmath=fastmath, error_model="numpy")
    try:
        return build(cache=True)
    except RuntimeError:  # a read-only install, with no home folder either
        return build()


exact_kernel = partial(kernel, fastmath=False)


def memory_of(tensor: Tensor) -> NDArray:
    """An array that shares the tensor's memory. numba has no bfloat16, so that comes as its 16 bits."""
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.uint16).numpy()
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


@kernel
def read(entry: Any) -> np.float32:
    """The value of an entry of `memory_of`."""
    if isinstance(entry, np.uint16):
        return np.uint32(np.uint32(entry) << 16).view(np.float32)
    return np.float32(entry)
