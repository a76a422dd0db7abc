"""A setting's value from text, without evaluating it, and as a file can hold it."""

import ast
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import yaml

_WORDS = {"true": True, "false": False, "none": None, "null": None, "~": None}
_NAME_ENDINGS = ("_path", "_dir", "_field", "_prefix", "_suffix", "_separator")


def parse_value(key: str, value: Any) -> Any:
    """The Python or YAML literal that a string spells, or else the string. Names stay text."""
    if isinstance(value, Path | date) or (key in ("model", "dataset") and isinstance(value, int | float)):
        value = str(value)
    if key in ("model", "dataset") or not isinstance(value, str):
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


def plain(value: Any) -> Any:
    """Settings with classes and paths as plain text."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, type):
        return value.__name__
    return str(value) if isinstance(value, Path | str) else value
