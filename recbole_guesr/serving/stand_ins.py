"""What takes the place of a file's objects as it is read, and the arrays that some of those stand for."""

from typing import Any

import numpy as np


class StandIn:
    """Takes the place of an object, and keeps what that would have been made from."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, _key: Any, _value: Any) -> None:
        """A subclass of dict is filled in this way."""


def revived(value: Any) -> Any:
    """`value` with real numpy arrays and scipy matrices. A dict loses any other object, such as a layer."""
    kind = type(value).__name__
    if isinstance(value, dict):
        found = {key: revived(each) for key, each in value.items()}
        return {key: each for key, each in found.items() if not isinstance(each, StandIn)}
    if type(value) in (list, tuple):
        return type(value)(map(revived, value))
    if isinstance(value, StandIn) and kind == "_reconstruct":
        return _array(value)
    if isinstance(value, StandIn) and kind in ("csr_matrix", "csc_matrix", "coo_matrix", "lil_matrix"):
        return _matrix(kind, revived(value.state))
    return value


def _array(stored: StandIn) -> Any:
    _, shape, kind, is_fortran, content = stored.state
    if isinstance(content, list):  # of Python objects
        return revived(content)
    array = np.frombuffer(content, kind.state[1] + kind.arguments[0]).copy()
    array = array.reshape(shape, order="F" if is_fortran else "C")
    return np.asmatrix(array) if stored.arguments[0].__name__ == "matrix" else array


def _matrix(kind: str, state: dict[str, Any]) -> Any:
    """Its indices are checked, because scipy's products would read wherever they point."""
    from scipy import sparse

    data, shape = state["data"], state["_shape"]
    if kind == "coo_matrix":
        return sparse.coo_matrix((data, state.get("coords") or (state["row"], state["col"])), shape)
    if kind == "lil_matrix":
        offsets = np.cumsum([0, *map(len, data)])
        matrix = sparse.csr_matrix((np.hstack(data), np.hstack(state["rows"]).astype(int), offsets), shape)
    else:
        matrix = getattr(sparse, kind)((data, state["indices"], state["indptr"]), shape)
    matrix.check_format()
    return matrix
