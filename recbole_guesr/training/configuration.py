"""From a user's settings to a checked Config."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_guesr.conversion.source import Table
from recbole_guesr.errors import UserError
from recbole_guesr.host import lookup
from recbole_guesr.host.config import build_config, parsed, read_settings_file, with_table
from recbole_guesr.host.contract import contract_of
from recbole_guesr.loaders.reading import has_ratings
from recbole_guesr.models.registry import register, standing_alone
from recbole_guesr.settings.layers import variant_names
from recbole_guesr.settings.literals import plain
from recbole_guesr.training.checks import check_config, check_given

ConfigFiles = Sequence[str | Path] | str | Path


def gather(config_files: ConfigFiles, settings: dict[str, Any]) -> dict[str, Any]:
    """What the user gave: `settings` over the files, and each file over those before it."""
    paths = [config_files] if isinstance(config_files, str | Path) else config_files
    filed = {key: value for path in paths for key, value in read_settings_file(path).items()}
    return parsed(filed | settings)


def configure(given: dict[str, Any]) -> Config:
    """The Config of one run. A model that predicts ratings is tested on them, if the data has any."""
    register()
    given = {"model": "GUESR", "dataset": "ml-100k"} | given
    if not isinstance(given["model"], str | type):
        raise UserError(f"model should be a name or a class, not a {type(given['model']).__name__}.")
    given["model"] = found = lookup.find_model(given["model"])
    model_class = lookup.name_for(found, variant_names(given)).model_class
    check_given(given, model_class)
    given = with_table(given)
    config = _build(given)
    chooses = contract_of(model_class).settings.predicts_ratings and not given.get("protocol")
    if chooses and config["protocol"] in ("loo", "auto") and not config["evidence"] and has_ratings(config):
        config = _build(given | {"protocol": "ratings"})
    check_config(config, given)
    config.model_class = standing_alone(config.model_class)
    return config


def as_written(given: dict[str, Any]) -> dict[str, Any]:
    """The settings as a file can hold them: a class by its import path, a table by its path and options.

    A DataFrame is left out.
    """
    written = dict(given)
    if isinstance(given.get("dataset"), Table):
        written |= written.pop("dataset").settings
    if isinstance(given.get("model"), type):
        written["model"] = import_path(given["model"])
    return plain(written)


def import_path(model_class: type) -> str:
    """What finds the class again. After `Mine = enhance(...)`, its module holds it under another name."""
    module, name = model_class.__module__, model_class.__name__
    if not lookup.is_own(model_class):
        return name
    members = getattr(sys.modules.get(module), "__dict__", {})
    held = [key for key, each in members.items() if each is model_class]
    return f"{module}.{held[0] if held and name not in held else name}"


def _build(given: dict[str, Any]) -> Config:
    try:
        return build_config(given)
    except (ValueError, RuntimeError) as error:
        raise UserError(str(error)) from error
