"""Read a setting's value from text without evaluating it."""

import ast
from contextlib import suppress
from typing import Any

import yaml

_WORDS = {"true": True, "false": False, "none": None, "null": None, "~": None}
_NAME_ENDINGS = ("_path", "_dir", "_field", "_prefix", "_suffix", "_separator")


def parse_value(key: str, value: Any) -> Any:
    """The Python or YAML literal that a string spells, or else the string. Names stay text."""
    if key in ("model", "dataset") and not isinstance(value, type):
        return str(value)
    if not isinstance(value, str):
        return value
    if key.lower().endswith(_NAME_ENDINGS) and not value.startswith("["):
        return {"None": None, "~": None, "\\t": "\t"}.get(value, value)
    if value.lower() in _WORDS:
        return _WORDS[value.lower()]
    with suppress(ValueError, SyntaxError, TypeError):
        literal = ast.literal_eval(value)
        # "(5,10)" is one of RecBole's open intervals; "10,20" is a list.
        is_list = isinstance(literal, tuple) and not key.endswith("_interval")
        return list(literal) if is_list else literal
    if value.startswith(("[", "{")):
        with suppress(yaml.YAMLError):
            return yaml.safe_load(value)
    return value
