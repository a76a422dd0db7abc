"""Read a group of settings from a Config into a validated class."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from recbole_guesr.errors import UserError

Settings = TypeVar("Settings", bound=BaseModel)


def read_settings(settings_class: type[Settings], config: Mapping[str, Any]) -> Settings:
    """An instance of `settings_class` from the keys that it declares; UserError if one is out of range."""
    values = {key: config[key] for key in settings_class.model_fields if key in config}
    try:
        return settings_class.model_validate(values)
    except ValidationError as error:
        raise UserError(_describe(error, values)) from error


def _describe(error: ValidationError, values: dict[str, Any]) -> str:
    """One line on the first bad setting. A union of types fails once for each of them."""
    where = error.errors()[0]["loc"][:1]
    messages = [
        each["msg"].removeprefix("Value error, ") for each in error.errors() if each["loc"][:1] == where
    ]
    if not where:
        return messages[0]
    reasons = dict.fromkeys(message.replace("Input should", "it should") for message in messages)
    return f"{where[0]}={values.get(str(where[0]))!r}: {', or '.join(reasons).rstrip('.')}."
