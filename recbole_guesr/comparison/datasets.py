"""The data sets of a comparison: their names, and the settings that are addressed to each."""

from collections import Counter
from collections.abc import Collection, Mapping
from os.path import lexists
from pathlib import Path
from typing import Any

from recbole_guesr.comparison.labels import labelled
from recbole_guesr.comparison.plan import DATAFRAME, Settings, Source
from recbole_guesr.errors import UserError
from recbole_guesr.host.config import DEFAULT_DATA_PATH, parsed


def by_dataset(filed: Settings, flags: Settings, models: Collection[str]) -> dict[str | None, list[Source]]:
    """Each data set's name, and its sources of settings, widest first. The name is None if none is given.

    `models` are the names that address a model, and so no data set. `flags` are as they were typed, since a
    text's meaning depends on the key that is left once the data set's name is taken off.
    """
    given = filed | flags
    named = _named(given.get("dataset"), Path(given.get("data_path") or DEFAULT_DATA_PATH))
    if not named:
        return {None: [Source(filed, True), Source(parsed(flags), False)]}
    (filed, filed_sections), (flags, flag_sections) = (_take(each, named, models) for each in (filed, flags))
    return {
        name: [
            Source(filed, True),
            Source(parsed(flags | {"dataset": dataset}), False),
            Source(parsed(filed_sections.get(name, {})), True),
            Source(parsed(flag_sections.get(name, {})), False),
        ]
        for name, dataset in named.items()
    }


def _named(datasets: Any, data_path: Path) -> dict[str, Any]:
    """Without a label, a table goes by its file's name, or by its path where two have the same name."""
    if datasets is None:
        return {}

    def exists(text: str) -> bool:
        return lexists(text) or lexists(data_path / text)

    entries = labelled(datasets, "data set", exists)
    short = [label or _short_name(dataset) for label, dataset in entries]
    counts, named = Counter(short), {}
    for name, (label, dataset) in zip(short, entries, strict=True):
        if counts[name] > 1 and not label and isinstance(dataset, str | Path):
            name = str(dataset)
        if name in named:
            raise UserError(f"Two data sets are called {name}. Give each a label, as in first=a,second=b.")
        named[name] = dataset
    return named


def _short_name(dataset: Any) -> str:
    return Path(str(dataset)).name if isinstance(dataset, str | Path | int | float) else DATAFRAME


def _take(
    settings: Settings, names: Collection[str], models: Collection[str]
) -> tuple[Settings, dict[str, Settings]]:
    """The settings for all, and those addressed to a data set as `name.key` or `name: {key: ...}`."""
    shared: Settings = {}
    sections: dict[str, Settings] = {}
    for key, value in settings.items():
        fitting = [name for name in (*names, *models) if f"{key}.".startswith(f"{name}.")]
        name = max(fitting, key=len, default=None)
        if name is None or name in models or (key == name and not isinstance(value, Mapping)):
            shared[key] = value
        else:
            own = value if key == name else {key.removeprefix(f"{name}."): value}
            sections.setdefault(name, {}).update(own)
    return shared, sections
