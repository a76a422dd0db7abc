"""The page of settings, from the classes that declare them and the files of variants."""

from collections.abc import Iterator
from inspect import get_annotations
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import recbole
import yaml

from recbole_guesr import PackedRecommender
from recbole_guesr.host.contract import contract_of
from recbole_guesr.models.registry import MODELS, register
from recbole_guesr.settings import defaults
from recbole_guesr.settings.base import defaults_of
from recbole_guesr.settings.general import GeneralSettings
from tools.reference.text import link, listed, sentence, source_of, table

_HEADINGS = {
    "GUESRSettings": "GUESR",
    "ContrastSettings": "The item graph",
    "PackedSettings": "Packed training",
    "EncoderSettings": "Your own encoder",
    "EvidenceSettings": "Evidence",
    "RankSettings": "Ranking by neighbours",
    "KNNSettings": "Predicting ratings",
    "ClusterSettings": "Clustering",
    "KMeansSettings": "K-means",
    "SearchSettings": "The genetic search",
    "GACFSettings": "GACF",
    "PCTMSettings": "PCTM",
    "CL4SRecSettings": "CL4SRec",
    "S3RecSettings": "S3Rec",
}
_INTRODUCTION = """# Settings

A setting is a flag of `train`, `compare` and `tune`, a keyword argument in Python, or a key in a YAML file.
[Training](training.md#giving-settings) says which wins. `auto` means that the data decides, and the run's
record holds the value that it took. A value outside its range is refused before any data is read. The
[glossary](../start/glossary.md) explains the terms, and equation numbers are those of the model's paper.

## Every model

A model, a preset or a protocol may have other defaults than these. [RecBole](https://recbole.io)'s other
settings work too."""
_KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "`true`, `false`",
    "string": "text",
    "array": "a list",
    "object": "a mapping",
    "null": "`None`",
}


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield _keys(GeneralSettings, _general_defaults())
    users = _users_of_groups()
    for group in sorted(users, key=lambda group: list(_HEADINGS).index(group.__name__)):
        yield f"## {_HEADINGS[group.__name__]}"
        yield sentence(group.__doc__, group.__name__)
        bases = [link(_HEADINGS[base.__name__]) for base in group.__mro__[1:] if base in users]
        also = f" See also {listed(bases)}; where a key stands twice, this table holds." if bases else ""
        yield f"The table is for {listed(users[group])}.{also}"
        yield _keys(group, defaults_of(group))
    yield "## Variants"
    yield "A variant is a named set of settings: `--variant=paper`, or `GUESR:paper` in `compare`."
    yield table(("Variant", "Of", "Meaning", "Sets"), _variants())


def _general_defaults() -> dict[str, Any]:
    """RecBole's, under the plugin's."""
    stock = Path(recbole.__file__).parent / "properties"
    found: dict[str, Any] = {}
    for name in ("overall.yaml", "dataset/sample.yaml"):
        found |= yaml.safe_load((stock / name).read_text(encoding="utf-8"))
    found |= (
        defaults.read(".", "common") | defaults.read("protocol", "loo") | defaults.read("protocol", "future")
    )
    return found | {"eval_args": None, "load_col": None}  # the protocol decides these


def _users_of_groups() -> dict[Any, list[str]]:
    """Each class that declares keys, with the models that have them."""
    register()
    models = {f"`{name}`": resolve_name(path) for name, path in MODELS.items()}
    models["the one-pass models"] = resolve_name("recbole_guesr.models.baselines.one_pass:SASRec")
    models["a `PackedRecommender`"] = PackedRecommender
    users: dict[Any, list[str]] = {}
    for name, model in models.items():
        groups = {base for group in contract_of(model).settings.groups for base in group.__mro__}
        for group in filter(_own_keys, groups):
            users.setdefault(group, []).append(name)
    return users


def _own_keys(group: Any) -> list[str]:
    return [key for key in get_annotations(group) if key in getattr(group, "model_fields", ())]


def _keys(group: Any, values: dict[str, Any]) -> str:
    schemas = group.model_json_schema()["properties"]
    rows = [
        (f"`{key}`", f"`{_written(values.get(key))}`", _range(schemas[key]), _meaning(group, key))
        for key in _own_keys(group)
    ]
    return table(("Setting", "Default", "Values", "Meaning"), rows)


def _meaning(group: Any, key: str) -> str:
    """The docstring under a field, or under the field that it overrides."""
    notes = [source_of(base)[key].docstring for base in group.__mro__ if key in _own_keys(base)]
    return sentence(next((note.value for note in notes if note), None), f"{group.__name__}.{key}")


def _range(schema: dict[str, Any]) -> str:
    """What a JSON schema allows, in words."""
    if "anyOf" in schema:
        return ", ".join(map(_range, schema["anyOf"]))
    if "const" in schema or "enum" in schema:
        return ", ".join(f"`{each}`" for each in schema.get("enum") or [schema["const"]])
    if "enum" in schema.get("items", ()):
        return f"a list of {_range(schema['items'])}"
    if "minimum" in schema and "maximum" in schema:
        return "{minimum:,} to {maximum:,}".format(**schema)
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
    bounds = [f"{word} {schema[key]:,}" for key, word in words.items() if key in schema]
    return " and ".join(bounds) or _KINDS.get(schema.get("type", "object" if "$ref" in schema else ""), "")


def _written(value: Any) -> str:
    """As a user would write it."""
    if isinstance(value, str) and not value.strip():
        return repr(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _variants() -> Iterator[tuple[str, ...]]:
    owners = {"Evidence": "Any", "OnePass": "SASRec, GRU4Rec"}
    for path in sorted(defaults.PROPERTIES.glob("variant/*/*.yaml"), key=str):
        text, folder = path.read_text(encoding="utf-8"), path.parent.name
        comment = " ".join(line[1:] for line in text.splitlines() if line.startswith("#"))
        values = [f"`{key}={_written(value)}`" for key, value in (yaml.safe_load(text) or {}).items()]
        yield f"`{path.stem}`", owners.get(folder, folder), sentence(comment, str(path)), ", ".join(values)
