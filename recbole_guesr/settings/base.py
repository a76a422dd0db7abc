"""How a model declares its settings: each key once, with its type, range, default and meaning."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recbole_guesr.errors import UserError

Declared = TypeVar("Declared", bound=BaseModel)
Auto = Literal["auto"]
Size = Annotated[int, Field(ge=1)]
Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Statistics(NamedTuple):
    """What a rule for an `auto` setting may know of the training rows. Users and items count the padding."""

    n_users: int
    n_items: int
    n_targets: int
    mean_length: float
    n_validated_users: int
    has_attributes: Callable[[], bool]
    """Reads the item file, which most models never need."""


class Settings(BaseModel):
    """A group of settings, declared as pydantic fields with their types, ranges and defaults.

    A model names its group as `settings_class`, and also has the groups of its bases.
    """

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    variant_folder: ClassVar[str | None] = None
    """Where the group's variants are, under properties/variant/."""

    @classmethod
    def derived(cls, statistics: Statistics, given: Mapping[str, Any]) -> dict[str, Any]:
        """The value that each key takes where it is `auto`."""
        return {}


def defaults_of(settings_class: type[BaseModel]) -> dict[str, Any]:
    fields = settings_class.model_fields.items()
    return {
        key: each.get_default(call_default_factory=True) for key, each in fields if not each.is_required()
    }


def read_settings(settings_class: type[Declared], config: Mapping[str, Any]) -> Declared:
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
    reasons = dict.fromkeys(
        message.replace("Input should", "it should").replace("a valid boolean", "true or false")
        for message in messages
    )
    return f"{where[0]}={values.get(str(where[0]))!r}: {', or '.join(reasons).rstrip('.')}."
