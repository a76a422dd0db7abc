"""The exact top k on a CPU, without an exact score for every item.

A score never exceeds the largest product of its item with an interest plus the user vector. Those products
are found in bfloat16, where that is faster, and only items that they leave a chance are scored in float32.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recbole_guesr.compiled import ZERO, kernel, memory_of, read
from recbole_guesr.compiled.lanes import LANES, store
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.sequence.kernels.softmax import attended
from recbole_guesr.sequence.precision import product_dtype

_GROUP_SIZE, _VECTOR_LANES = 32, 64
_HIDDEN = -(2.0**100)
_PRODUCTS_AT_ONCE, _FEWEST_AT_ONCE = 1 << 23, 32


class Screen:
    """Ranks the item `vectors` [items, d]."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors.detach().contiguous()
        coarse = self.vectors.to(product_dtype("auto", vectors.device))
        self.coarse = functional.pad(coarse, (0, 0, 0, -len(vectors) % (_GROUP_SIZE * _VECTOR_LANES)))
        # Rounding both factors and the product, and summing in float32, over the query's length.
        rounding = 1.6 * torch.finfo(coarse.dtype).eps + vectors.shape[1] * torch.finfo(torch.float32).eps
        self.error = rounding * self.vectors.norm(dim=1).max()

    def best(self, queries: Tensor, rules: Filter, k: int) -> Lists:
        """As `rules.best` of every exact score. [interests, n, d] -> [n, k]."""
        n = queries.shape[1]
        lists = Lists(queries.new_empty(n, k), torch.empty(n, k, dtype=torch.int64))
        step = max(_PRODUCTS_AT_ONCE // (len(queries) * len(self.coarse)), _FEWEST_AT_ONCE)
        for start in range(0, n, step):
            block, own = slice(start, start + step), rules[np.arange(n)[start : start + step]]
            self._fill(Lists(lists.scores[block], lists.items[block]), queries[:, block], own)
        lists.scores[lists.scores == _HIDDEN] = -torch.inf
        return lists

    def _fill(self, lists: Lists, queries: Tensor, rules: Filter) -> None:
        interests = torch.cat([queries[:1], queries[:1] + queries[1:]])
        products = rules.hide(interests.to(self.coarse.dtype) @ self.coarse.T, _HIDDEN)
        products[:, :, len(self.vectors) :] = _HIDDEN
        errors = self.error * interests.norm(dim=2).amax(dim=0)
        _rank(*map(memory_of, (products, errors, queries.contiguous(), self.vectors, *lists)))


@kernel
def _rank(
    products: NDArray, errors: NDArray, queries: NDArray, vectors: NDArray, scores: NDArray, items: NDArray
) -> None:
    """Fill `scores` and `items`. A few likely items set a bar, and then all that may pass it are scored."""
    maxima = np.empty(products.shape[2] // _GROUP_SIZE, np.float32)
    groups, found = np.arange(len(maxima)), np.empty(len(vectors), np.int64)
    for row in range(len(scores)):
        _group_maxima(products, row, maxima)
        _keep_best(maxima, groups, scores[row], items[row])
        for margin in (ZERO, errors[row]):
            candidates = _reaching(products, row, maxima, scores[row, -1] - margin, found)
            _keep_best(_score(queries, row, vectors, candidates), candidates, scores[row], items[row])


@kernel
def _keep_best(values: NDArray, labels: NDArray, best: NDArray, best_labels: NDArray) -> None:
    """Fill `best` with the largest values, in the order of `top_k`, and then with `_HIDDEN`."""
    best[:], best_labels[:] = _HIDDEN, 0
    for index, value in enumerate(values):
        if value >= best[-1] and (value, -labels[index]) > (best[-1], -best_labels[-1]):
            place = len(best) - 1
            while place and (value, -labels[index]) > (best[place - 1], -best_labels[place - 1]):
                best[place], best_labels[place] = best[place - 1], best_labels[place - 1]
                place -= 1
            best[place], best_labels[place] = value, labels[index]


@kernel
def _group_maxima(products: NDArray, row: int, maxima: NDArray) -> None:
    """Group g holds every item whose number leaves g over when divided by the number of groups."""
    maxima[:] = _HIDDEN
    for interest in range(len(products)):
        for member in range(_GROUP_SIZE):
            line = products[interest, row, member * len(maxima) : (member + 1) * len(maxima)]
            for group in range(len(maxima)):
                product = read(line[group])
                maxima[group] = product if product > maxima[group] else maxima[group]


@kernel
def _reaching(products: NDArray, row: int, maxima: NDArray, bar: np.float32, found: NDArray) -> NDArray:
    """The items with a product of `bar` or more, hidden ones apart, as a part of `found` [items]."""
    count, bar = 0, max(bar, np.float32(_HIDDEN / 2))
    for group in range(len(maxima)):
        if maxima[group] >= bar:
            for item in range(group, len(found), len(maxima)):
                for interest in range(len(products)):
                    if read(products[interest, row, np.uint64(item)]) >= bar:
                        found[count] = item
                        count += 1
                        break
    return found[:count]


@kernel
def _score(queries: NDArray, row: int, vectors: NDArray, items: NDArray) -> NDArray:
    products = np.empty((len(queries), len(items)), np.float32)
    for interest in range(len(queries)):
        for place, item in enumerate(items):
            total = ZERO
            for column in range(vectors.shape[1]):
                total += queries[interest, row, column] * vectors[item, column]
            products[interest, place] = total
    slopes = np.empty_like(products)
    for at in range(0, len(items), LANES):
        store(products, 0, at, attended(products, 0, at, slopes))
    return products[0]
