"""Every item's score on a CPU, with target attention applied while the products are still in the cache."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recbole_guesr.compiled import kernel, memory_of
from recbole_guesr.compiled.lanes import LANES, filled, inlined, load, store
from recbole_guesr.compiled.threads import in_threads
from recbole_guesr.sequence.kernels.softmax import attended
from recbole_guesr.sequence.scoring import score_catalogue

_TILE, _LINES = 64, 4
# Fewer queries would not repay turning each tile of items on its side.
_FEWEST_QUERIES = 12
_ITEMS_PER_TASK = 32 * _TILE


def catalogue_scores(queries: Tensor, vectors: Tensor) -> Tensor:
    """`score_catalogue` of float32 values. [interests, n, d], [items, d] -> [n, items]."""
    n = queries.shape[1]
    if n < _FEWEST_QUERIES or not queries.is_cpu:
        return score_catalogue(queries, vectors)
    padded = functional.pad(queries, (0, 0, 0, -n % _LINES)).transpose(0, 1).contiguous()
    scores = queries.new_empty(len(padded), len(vectors))
    arrays = [memory_of(each) for each in (padded, vectors.contiguous(), scores)]
    in_threads(lambda first: _fill(*arrays, first), range(0, len(vectors), _ITEMS_PER_TASK))
    return scores[:n]


@kernel
def _fill(queries: NDArray, vectors: NDArray, scores: NDArray, first: int) -> None:
    """One task's columns of `scores`. `queries` are [n, interests, d]."""
    n, interests, size = queries.shape
    lines, tile = queries.reshape(-1, size), np.zeros((size, _TILE), np.float32)
    products = np.empty((_LINES * interests, _TILE), np.float32)
    slopes = np.empty((interests, _TILE), np.float32)
    for start in range(first, min(first + _ITEMS_PER_TASK, len(vectors)), _TILE):
        own = vectors[start : start + _TILE]
        for place in range(len(own)):
            for column in range(size):
                tile[column, place] = own[place, column]
        for query in range(0, n, _LINES):
            for line in range(0, len(products), _LINES):
                for at in range(0, _TILE, 2 * LANES):
                    _multiply(lines, query * interests + line, tile, at, products, line)
            for row in range(_LINES):
                for at in range(0, len(own), LANES):
                    store(scores, query + row, start + at, attended(products, row * interests, at, slopes))


@inlined
def _multiply(lines: NDArray, first: int, tile: NDArray, at: int, products: NDArray, line: int) -> None:
    """Four lines times two lanes of the tile: eight sums, which keep a core's multipliers busy."""
    left_0 = left_1 = left_2 = left_3 = right_0 = right_1 = right_2 = right_3 = filled(0)
    for column in range(len(tile)):
        left, right = load(tile, column, at), load(tile, column, at + LANES)
        value_0, value_1 = lines[first, column], lines[first + 1, column]
        value_2, value_3 = lines[first + 2, column], lines[first + 3, column]
        left_0, right_0 = left_0 + left * value_0, right_0 + right * value_0
        left_1, right_1 = left_1 + left * value_1, right_1 + right * value_1
        left_2, right_2 = left_2 + left * value_2, right_2 + right * value_2
        left_3, right_3 = left_3 + left * value_3, right_3 + right * value_3
    store(products, line, at, left_0)
    store(products, line + 1, at, left_1)
    store(products, line + 2, at, left_2)
    store(products, line + 3, at, left_3)
    store(products, line, at + LANES, right_0)
    store(products, line + 1, at + LANES, right_1)
    store(products, line + 2, at + LANES, right_2)
    store(products, line + 3, at + LANES, right_3)
