"""How well an item's title and categories match a history's, and vectors for items with no rows."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from recbole_guesr.compiled import ZERO, exact_kernel, kernel
from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.evidence.past import N_VIEWS, VIEWS, Past, recent_items
from recbole_guesr.evidence.sparse import Sparse, entries, largest

INPUTS = tuple(f"{field} {view}" for field in ("title", "categories") for view in VIEWS)
MOST_TERMS, MOST_HOLDERS = 40, 32
RIDGE = 3.0
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


def title_terms(catalogue: Catalogue) -> Sparse:
    return _tf_idf([_WORD.findall(title.casefold()) for title in catalogue.titles])


def category_terms(catalogue: Catalogue) -> Sparse:
    return _tf_idf(catalogue.categories)


def _tf_idf(documents: Sequence[Sequence[str]]) -> Sparse:
    """A row of length 1 for each item, less the terms that no other item has, which can match nothing."""
    numbers: dict[str, int] = {}
    kept = [list(dict.fromkeys(terms))[:MOST_TERMS] for terms in ((), *documents)]
    terms = np.array([numbers.setdefault(term, len(numbers)) for each in kept for term in each], np.int32)
    items = np.arange(len(kept)).repeat([len(each) for each in kept])
    holders = np.bincount(terms)[terms]
    weights = np.log(len(kept) / holders)
    weights /= np.sqrt(np.bincount(items, weights**2))[items]
    shared = holders > 1
    offsets = np.searchsorted(items[shared], np.arange(len(kept) + 1))
    return Sparse(offsets, terms[shared], weights[shared].astype(np.float32))


def _matrix(*fields: Sparse) -> sparse.csr_array:
    """[items, the terms of all fields]."""
    parts = [
        sparse.csr_array((values, columns, offsets), (len(offsets) - 1, columns.max(initial=0) + 1))
        for offsets, columns, values in fields
    ]
    return sparse.hstack(parts, format="csr")


def text_inputs(terms: Sparse, past: Past, candidates: NDArray) -> NDArray:
    """[n, candidates] -> [n, views, candidates]."""
    return np.log1p(np.float32(10) * matches(terms, past, candidates))


@exact_kernel  # vectorising these short sums would slow them
def matches(terms: Sparse, past: Past, candidates: NDArray) -> NDArray:
    """A candidate's cosines with a history's items, summed with each view's weights."""
    offsets, columns, values = terms
    sums = np.zeros((len(candidates), N_VIEWS, candidates.shape[1]), np.float32)
    if not len(columns):
        return sums
    profile = np.zeros((columns.max() + 1, N_VIEWS), np.float32)
    for query in range(len(candidates)):
        history = recent_items(past, query)
        for back, item in enumerate(history):
            for entry in entries(offsets, item):
                for view in range(N_VIEWS):
                    profile[columns[entry], view] += past.weights[query, back, view] * values[entry]
        for slot, item in enumerate(candidates[query]):
            last = latest = whole = ZERO  # in registers, which is twice as fast as a loop over the views
            for entry in entries(offsets, item):
                term, value = np.uint32(columns[entry]), values[entry]
                last += profile[term, 0] * value
                latest += profile[term, 1] * value
                whole += profile[term, 2] * value
            sums[query, 0, slot], sums[query, 1, slot], sums[query, 2, slot] = last, latest, whole
        for item in history:
            for entry in entries(offsets, item):
                profile[columns[entry]] = 0
    return sums


def look_alikes(titles: Sparse, categories: Sparse) -> Sparse:
    """For each item, a few others that share its rarer terms, with the part of the cosine due to those."""
    terms = _matrix(titles, categories)
    holders = _strongest(terms.T.tocsr(), MOST_HOLDERS)
    blocks = range(0, terms.shape[0], 4096)
    alike = sparse.vstack(
        [_strongest(terms[start : start + 4096] @ holders, MOST_HOLDERS) for start in blocks]
    )
    return Sparse(alike.indptr.astype(np.int64), alike.indices.astype(np.int32), alike.data[:, None])


def _strongest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    matrix.data *= _among_largest(matrix.indptr.astype(np.int64), matrix.data, count)
    matrix.eliminate_zeros()
    return matrix.copy()


@kernel
def _among_largest(offsets: NDArray, values: NDArray, count: int) -> NDArray:
    kept = np.zeros(len(values), np.bool_)
    for row in range(len(offsets) - 1):
        for place in largest(values[offsets[row] : offsets[row + 1]], count):
            kept[offsets[row] + place] = True
    return kept


def vectors_from_text(
    titles: Sparse, categories: Sparse, vectors: NDArray, trained: NDArray, weights: NDArray
) -> NDArray:
    """`vectors` [items, d], with those not `trained` predicted by a ridge regression on the others' terms."""
    if trained[1:].all():
        return vectors
    from sklearn.linear_model import Ridge  # slow to import, and serving does without it

    terms, vectors = _matrix(titles, categories), vectors.copy()
    ridge = Ridge(alpha=RIDGE, solver="sparse_cg", tol=1e-2)
    ridge.fit(terms[trained], vectors[trained], weights[trained] / weights[trained].mean())
    vectors[~trained] = ridge.predict(terms[~trained]).reshape(-1, vectors.shape[1])
    return vectors
