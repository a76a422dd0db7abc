"""From a user's settings to a checked Config."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_guesr.errors import UserError
from recbole_guesr.host.config import build_config, read_settings_file
from recbole_guesr.loaders.reading import interaction_files, open_atomic
from recbole_guesr.registration import register
from recbole_guesr.settings.literals import parse_value
from recbole_guesr.training.checks import check_config, check_given

ConfigFiles = Sequence[str | Path] | str | Path


def gather(config_files: ConfigFiles, settings: dict[str, Any]) -> dict[str, Any]:
    """What the user gave: `settings` over the files, and each file over those before it."""
    paths = [config_files] if isinstance(config_files, str | Path) else config_files
    given = {key: value for path in paths for key, value in read_settings_file(path).items()} | settings
    return {
        key: parse_value(key, str(value) if isinstance(value, Path) else value)
        for key, value in given.items()
    }


def configure(given: dict[str, Any]) -> Config:
    """The Config of one run. A model that predicts ratings is tested on them, if the data has any."""
    register()
    given = {"model": "GUESR", "dataset": "ml-100k"} | given
    check_given(given)
    config = _build(given)
    predicts_ratings = getattr(config.model_class, "predicts_ratings", False)
    if predicts_ratings and config["protocol"] == "loo" and not given.get("protocol") and _is_rated(config):
        config = _build(given | {"protocol": "ratings"})
    check_config(config, given)
    return config


def _build(given: dict[str, Any]) -> Config:
    try:
        return build_config(given)
    except (ValueError, RuntimeError) as error:
        raise UserError(str(error)) from error


def _is_rated(config: Config) -> bool:
    return config["RATING_FIELD"] in open_atomic(config, interaction_files(config)[0]).columns
