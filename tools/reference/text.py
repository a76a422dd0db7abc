"""Descriptions from the source, and the Markdown that they go into."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import griffe


class Undescribed(Exception):
    """Something public has no description in the code."""


@cache
def _package() -> Any:
    root = Path(__file__).parents[2]
    options: Any = {"warnings": False, "returns_multiple_items": False}
    return griffe.load(
        "recbole_guesr", search_paths=[root], docstring_parser="google", docstring_options=options
    )


def source_of(thing: Any) -> Any:
    """A class or a function as its source has it. Only there does a field have a docstring."""
    return _package()[f"{thing.__module__}.{thing.__qualname__}".removeprefix("recbole_guesr.")]


def sentence(text: str | None, subject: str) -> str:
    """A description on one line, with a capital and a full stop."""
    if not text:
        raise Undescribed(f"{subject} has no description.")
    text = " ".join(text.split())
    return text[0].upper() + text[1:] + ("" if text.endswith(".") else ".")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "&#124;") for cell in row) + " |" for row in lines)


def link(heading: str) -> str:
    """To a heading of the same page."""
    return f"[{heading}](#{re.sub(r'[^a-z0-9_ -]', '', heading.lower()).replace(' ', '-')})"


def listed(words: Iterable[str]) -> str:
    *others, final = words
    return f"{', '.join(others)} and {final}" if others else final
