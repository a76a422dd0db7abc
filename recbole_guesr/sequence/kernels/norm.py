"""LayerNorm of one `line` [1, d], in place, for kernels. `affine` starts with the gain and the shift."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.compiled.lanes import LANES, add_to, filled, inlined, load, store, total

NORM_EPSILON = 1e-5


@inlined
def normalise(line: NDArray, affine: NDArray, normed: NDArray, row: int) -> np.float32:
    """Also keep the line before its gain and shift in `normed[row]`. Returns one over its deviation."""
    size = line.shape[1]
    sums = squares = filled(0)
    for at in range(0, size, LANES):
        value = load(line, 0, at)
        sums, squares = sums + value, squares + value * value
    share = np.float32(1 / size)
    mean = total(sums) * share
    scale = np.float32(1) / np.sqrt(abs(total(squares) * share - mean * mean) + np.float32(NORM_EPSILON))
    for at in range(0, size, LANES):
        value = (load(line, 0, at) - mean) * scale
        store(normed, row, at, value)
        store(line, 0, at, value * load(affine, 0, at) + load(affine, 1, at))
    return scale


@inlined
def normalise_back(
    line: NDArray, affine: NDArray, normed: NDArray, row: int, scale: np.float32, affine_grad: NDArray
) -> None:
    """Turn the gradient of a result into that of its input, and add to `affine_grad`."""
    size = line.shape[1]
    pulls = alongs = filled(0)
    for at in range(0, size, LANES):
        given, value, gain = load(line, 0, at), load(normed, row, at), load(affine, 0, at)
        add_to(affine_grad, 0, at, given * value)
        add_to(affine_grad, 1, at, given)
        pulls, alongs = pulls + given * gain, alongs + given * value * gain
    pull, along = total(pulls) * np.float32(1 / size), total(alongs) * np.float32(1 / size)
    for at in range(0, size, LANES):
        found = load(line, 0, at) * load(affine, 0, at) - pull - load(normed, row, at) * along
        store(line, 0, at, found * scale)
