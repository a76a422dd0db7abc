"""The plugin's defaults for one run: the model's, the preset's, the protocol's and the variants'."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.settings import defaults
from recbole_guesr.settings.base import Settings, Statistics, defaults_of

STOCK_PROTOCOL = "recbole"
BASE_PROTOCOL = "loo"
_DATES = ("valid_from", "test_from", "fold")


@dataclass(frozen=True)
class ModelSettings:
    """What a model says of its settings. Of its `groups`, a later one outranks an earlier one."""

    name: str
    groups: tuple[type[BaseModel], ...]
    follows_protocols: bool
    predicts_ratings: bool

    @property
    def keys(self) -> set[str]:
        return {key for group in self.groups for key in group.model_fields}

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: value for group in self.groups for key, value in defaults_of(group).items()}

    def layered(self, preset: Mapping[str, Any], given: Mapping[str, Any], own_table: bool) -> dict[str, Any]:
        """Model, preset, protocol and variant defaults, each over the one before."""
        protocol = self._protocol(given, own_table and not preset)
        settings = defaults.read(".", "common") | self.defaults | dict(preset)
        if protocol != STOCK_PROTOCOL:
            settings |= defaults.read("protocol", BASE_PROTOCOL)
        settings |= defaults.read("protocol", protocol)
        for variant in variant_names(given):
            settings |= self.variant(variant)
        return settings | {"protocol": protocol}

    def resolved(self, settings: Mapping[str, Any], statistics: Statistics) -> dict[str, Any]:
        """A value for each `auto` that one of the model's rules decides."""
        groups = [group for group in self.groups if issubclass(group, Settings)]
        derived = {key: value for each in groups for key, value in each.derived(statistics, settings).items()}
        return {key: value for key, value in derived.items() if settings[key] == "auto"}

    def _protocol(self, given: Mapping[str, Any], own_table: bool) -> str:
        named, known = given.get("protocol"), defaults.names("protocol")
        if named is not None and named not in known:
            raise UserError(f"Unknown protocol '{named}'. The protocols are {', '.join(known)}.")
        if not self.follows_protocols:
            if named not in (None, STOCK_PROTOCOL):
                raise UserError(f"{self.name} runs under --protocol={STOCK_PROTOCOL} only.")
            return STOCK_PROTOCOL
        own_split = [key for key in ("eval_args", "benchmark_filename") if given.get(key) is not None]
        if own_split and named not in (None, "custom"):
            raise UserError(f"protocol={named} and {own_split[0]} both decide the split. Give one of them.")
        if named == "custom" and not own_split:
            raise UserError("protocol=custom needs your own eval_args.")
        if named == STOCK_PROTOCOL and given.get("exclude_seen") is not None:
            raise UserError(
                f"exclude_seen does not apply to protocol={named}, which keeps RecBole's own rule."
            )
        if named == "ratings" and not self.predicts_ratings:
            raise UserError(f"{self.name} predicts no ratings. Use a ranking protocol, such as loo.")
        dated = [key for key in _DATES if given.get(key) is not None]
        if dated and (own_split or named not in (None, "auto", "future")):
            raise UserError(f"{dated[0]} applies to protocol=future only.")
        if own_split or dated:
            return "custom" if own_split else "future"
        return named or ("auto" if own_table else BASE_PROTOCOL)

    def variant(self, variant: str) -> dict[str, Any]:
        """The settings in a variant's files."""
        lineage = [base for group in self.groups for base in reversed(group.__mro__)]
        names = dict.fromkeys(base.variant_folder for base in lineage if issubclass(base, Settings))
        folders = [f"variant/{name}" for name in names if name]
        known = sorted({name for folder in folders for name in defaults.names(folder)})
        if variant not in known:
            choices = f"Its variants are {', '.join(known)}." if known else "It has none."
            raise UserError(f"{self.name} has no variant '{variant}'. {choices}{suggestion(variant, known)}")
        return {key: value for folder in folders for key, value in defaults.read(folder, variant).items()}


def variant_names(given: Mapping[str, Any]) -> list[str]:
    """The variants that stack in `paper+no-gcl`."""
    return [] if given.get("variant") is None else str(given["variant"]).split("+")
