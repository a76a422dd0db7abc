"""Read RecBole's file of parameters to tune, without evaluating it."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.settings.literals import parse_value

_FORMS = {
    "choice": "a list, such as [0.01,0.001]",
    "uniform": "low,high",
    "quniform": "low,high,step",
    "loguniform": "the natural logarithms of low,high, such as -8,-2",
}
_MAX_LOGARITHM = 700


class Dimension(NamedTuple):
    """One line of the file: the choices, or the numbers that bound a range."""

    kind: str
    values: list[Any]


Space = dict[str, Dimension]


def read_space(path: str | Path) -> Space:
    """Lines of `name kind values`. RecBole's own reader skips a line that it does not understand."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read the parameter file {path}: {error}.") from error
    space: Space = {}
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].strip().split(maxsplit=2):
            try:
                if words[0] in space:
                    raise ValueError(f"{words[0]} has a line already.")
                space[words[0]] = _dimension(words)
            except ValueError as error:
                raise UserError(f"{path} line {number}: {error}") from None
    if not space:
        raise UserError(f"{path} names nothing to tune. A line reads: learning_rate choice [0.01,0.001]")
    return space


def as_params_dict(space: Space) -> dict[str, dict[str, list[Any]]]:
    """The `params_dict` of RecBole's HyperTuning."""
    return {kind: {key: each.values for key, each in space.items() if each.kind == kind} for kind in _FORMS}


def _dimension(words: list[str]) -> Dimension:
    if len(words) < 3 or words[0].endswith(":"):
        raise ValueError("it should read like: learning_rate choice [0.01,0.001]")
    _, kind, text = words
    if kind not in _FORMS:
        raise ValueError(f"the kind '{kind}' is none of {', '.join(_FORMS)}.{suggestion(kind, _FORMS)}")
    values = parse_value("", text)
    if not (isinstance(values, list) and values and (kind == "choice" or _is_range(kind, values))):
        raise ValueError(f"{kind} takes {_FORMS[kind]}, not {text}")
    return Dimension(kind, values)


def _is_range(kind: str, values: list[Any]) -> bool:
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        return False
    if kind == "quniform":
        return len(values) == 3 and values[0] < values[1] and values[2] > 0
    return len(values) == 2 and values[0] < values[1] and (kind == "uniform" or values[1] < _MAX_LOGARITHM)
