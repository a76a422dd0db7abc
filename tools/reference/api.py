"""The page of the Python API, from signatures and docstrings."""

import re
from collections.abc import Iterator
from textwrap import fill
from typing import Any

import recbole_guesr
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.sequence.packing import Segments
from recbole_guesr.serving.notices import Notice
from recbole_guesr.serving.recommender import Recommender
from recbole_guesr.tuning.search import Search
from tools.reference.text import Undescribed, sentence, source_of, table

_INTRODUCTION = """# Python API

After `import recbole_guesr`, the names under the first two headings are its attributes. Importing it changes
nothing, and loads neither torch nor RecBole."""
# They are public for the other parts of the package only.
_INTERNAL = {"giving_rows"}
_OVERRIDDEN = ("embed_items", "packed_states", "interests", "calculate_loss")


def blocks() -> Iterator[str]:
    exported = [source_of(getattr(recbole_guesr, name)) for name in recbole_guesr.__all__]
    yield _INTRODUCTION
    yield "## Functions"
    for function in (each for each in exported if each.is_function):
        yield from entry(function)
    yield "## Classes"
    for each in (each for each in exported if each.is_class):
        yield from entry(each)
    yield "## Methods to override"
    yield "`PackedRecommender`, `GUESR` and the one-pass models all have these methods."
    for name in _OVERRIDDEN:
        yield from entry(source_of(PackedBase)[name])
    yield from entry(source_of(Segments), built=False)
    yield "## A loaded model"
    yield from entry(source_of(Recommender), built=False)
    for name, method in source_of(Recommender).functions.items():
        if not name.startswith("_") and name not in _INTERNAL:
            yield from entry(method)
    yield "## Other results"
    for each in (Notice, Search):
        yield from entry(source_of(each), built=False)


def entry(source: Any, built: bool = True) -> Iterator[str]:
    """One function or class. A class that is not `built` by users is shown without its arguments."""
    if not source.docstring:
        raise Undescribed(f"{source.path} has no docstring.")
    parameters = [each for each in source.parameters if each.name != "self"] if built else []
    if missing := {each.name for each in parameters} - _described(source):
        raise Undescribed(f"{source.path} does not describe {', '.join(sorted(missing))}.")
    yield f"### {source.name}"
    if parameters or source.is_function:
        yield f"```python\n{_signature(source.name, parameters)}\n```"
    for section in source.docstring.parsed:
        yield _section(section.kind.value, section.value, source.path)


def _described(source: Any) -> set[str]:
    """The arguments in a docstring, and those of the method that it says they are "as in"."""
    sections = [each for each in source.docstring.parsed if each.kind.value == "parameters"]
    names = {each.name.lstrip("*") for section in sections for each in section.value}
    other = re.search(r"arguments? (?:is|are) as in `(\w+)`", source.docstring.value)
    return names | _described(source.parent[other[1]]) if other else names


def _signature(name: str, parameters: list[Any]) -> str:
    words: list[str] = []
    for each in parameters:
        if each.kind.value == "keyword-only" and "*" not in words:
            words.append("*")
        if each.kind.value == "variadic keyword":
            words.append(f"**{each.name}")
        else:
            words.append(each.name if each.default is None else f"{each.name}={each.default}")
    return fill(f"{name}({', '.join(words)})", 90, subsequent_indent="    ")


def _section(kind: str, value: Any, subject: str) -> str:
    if kind == "text":
        return value
    if kind == "returns":
        return f"**Returns:** {sentence(' '.join(each.description for each in value), subject)}"
    if kind == "raises":
        return "\n\n".join(
            f"**Raises** `{each.annotation}` {' '.join(each.description.split())}" for each in value
        )
    title = {"parameters": "Argument", "attributes": "Attribute"}[kind]
    return table(
        (title, "Meaning"), [(f"`{each.name}`", sentence(each.description, subject)) for each in value]
    )
