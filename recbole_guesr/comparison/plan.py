"""Turn a comparison's list of models and its settings into one checked set of settings for each model."""

from collections.abc import Mapping, Sequence
from logging import getLogger
from pathlib import Path
from typing import Any, NamedTuple

from recbole.config import Config

from recbole_guesr.comparison.labels import labelled
from recbole_guesr.conversion.source import TABLE_KEYS, Table
from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.host.config import build_config
from recbole_guesr.host.contract import contract_of, is_stock
from recbole_guesr.host.lookup import model_names
from recbole_guesr.loaders.reading import data_digest
from recbole_guesr.models.registry import register
from recbole_guesr.settings.layers import variant_names
from recbole_guesr.training.checks import known_keys
from recbole_guesr.training.configuration import configure, gather, import_path
from recbole_guesr.training.run import load_table

Settings = dict[str, Any]
Models = str | Sequence[str | type] | Mapping[str, str | type]

DATAFRAME = "DataFrame"  # what best.yaml calls a data set that has no file
# These decide the rows, the candidates and the metrics, so all models must agree on them.
COMMON_KEYS = (
    *("dataset", "data_path", "protocol", "eval_args", "benchmark_filename", "split_seed", "exclude_seen"),
    *("valid_from", "test_from", "fold", "take_in_validation"),
    *("metrics", "topk", "valid_metric", "relevant_above", "threshold", "rm_dup_inter", "val_interval"),
    *("user_inter_num_interval", "item_inter_num_interval"),
    *("USER_ID_FIELD", "ITEM_ID_FIELD", "RATING_FIELD", "TIME_FIELD", "LABEL_FIELD"),
)


class Entrant(NamedTuple):
    """One row of the table: its name, such as GUESR:no-gcl, and what `configure` needs to run it."""

    label: str
    given: Settings


class Source(NamedTuple):
    """Settings from one place."""

    settings: Settings
    is_file: bool


class Roster(NamedTuple):
    """The rows of a table, by label.

    Attributes:
        identities: each row's "model" and "variant".
        names: the names that address each row in settings, widest first.
    """

    identities: dict[str, Settings]
    names: dict[str, list[str]]

    @classmethod
    def of(cls, models: Models) -> "Roster":
        register()
        identities, written = {}, {}
        for given, model in labelled(models, "model"):
            if not isinstance(model, str | type):
                raise UserError(f"A model should be a name or a class, not a {type(model).__name__}.")
            text = model if isinstance(model, str) else model.__name__
            label, (name, _, variant) = given or text, text.partition(":")
            if label in identities:
                raise UserError(
                    f"{label} is listed twice. Give each a label, as in first={text},second={text}."
                )
            identities[label] = {
                "model": name if isinstance(model, str) else model,
                "variant": variant or None,
            }
            written[label] = text
        return cls(identities, _names(written))

    @property
    def addressees(self) -> set[str]:
        return set().union(*self.names.values())

    def label_of(self, baseline: str | type) -> str:
        """The one row that has this label or, failing that, this name."""
        name = baseline.__name__ if isinstance(baseline, type) else str(baseline)
        found = (
            [name] if name in self.names else [label for label, each in self.names.items() if name in each]
        )
        if len(found) != 1:
            raise UserError(f"baseline={name}: it should be one of {', '.join(found or self.names)}.")
        return found[0]


def enter(roster: Roster, sources: Sequence[Source]) -> list[Entrant]:
    """Check every model's settings, and that all models share one split. Later `sources` outrank earlier."""
    # A protocol brings keys of its own, such as its dates, which no model's defaults hold.
    known = {label: {*known_keys(_defaults(each)), *COMMON_KEYS} for label, each in roster.identities.items()}
    all_known = set().union(*known.values())
    for label in roster.identities:
        if label in {*all_known, *TABLE_KEYS} - model_names():
            raise UserError(f"{label} is the name of a setting, so it cannot be a label.")
    shared, sections = _sort_settings(sources, roster.addressees)
    shared = load_table(shared)
    _check_shared(shared, all_known)
    entrants = []
    for label, identity in roster.identities.items():
        given = {key: value for key, value in shared.items() if key in known[label]}
        for name in roster.names[label]:
            given = load_table(given | _own_settings(name, identity, sections.get(name, {})))
        if "dataset" in shared and _place(given["dataset"]) != _place(shared["dataset"]):
            raise UserError(
                f"The settings for {label} are for the data set {given['dataset']}, not {shared['dataset']}. "
                f"To address them to one data set, write --{given['dataset']}.{label}.config_files=FILE."
            )
        warn_of_undone_variant(given | identity)
        entrants.append(Entrant(label, given | identity))
    return _on_one_split(entrants)


def variant_settings(given: Settings) -> Settings:
    """What the variant in `given` sets. The defaults of a class that it brings are no part of that."""
    if not given.get("variant"):
        return {}
    settings = contract_of(_defaults({key: given[key] for key in ("model", "variant")}).model_class).settings
    return {key: value for name in variant_names(given) for key, value in settings.variant(name).items()}


def warn_of_undone_variant(given: Settings) -> None:
    """A given setting outranks a variant, which could turn an ablation back into the full model."""
    for key, value in variant_settings(given).items():
        if given.get(key, value) != value:
            getLogger().warning(
                "The variant %s sets %s=%s, but your %s is used.", given["variant"], key, value, given[key]
            )


def _place(dataset: Any) -> Any:
    return dataset.settings.get("dataset") if isinstance(dataset, Table) else dataset


def _defaults(identity: Settings) -> Config:
    """A model's own defaults, without those of any data set."""
    return build_config(identity | {"dataset": "unnamed"})


def _names(written: dict[str, str]) -> dict[str, list[str]]:
    """From each label's model as it was written. A path also has its class's name, if that is free."""
    models = {text.partition(":")[0] for text in written.values()}
    classes = [model.rpartition(".")[2] for model in models]
    names = {}
    for label, text in written.items():
        model, colon, variant = text.partition(":")
        short = model.rpartition(".")[2]
        forms = (short, model) if classes.count(short) == 1 else (model,)
        wider = [form + end for end in ("", colon + variant) for form in forms]
        names[label] = list(dict.fromkeys([*wider, label]))
    return names


def _sort_settings(sources: Sequence[Source], addressees: set[str]) -> tuple[Settings, dict[str, Settings]]:
    """The shared settings, and those addressed to a model as `Model.key` or `Model: {key: ...}`."""
    shared: Settings = {}
    sections: dict[str, Settings] = {}
    for source, is_file in sources:
        for key, value in source.items():
            name, dot, own_key = key.rpartition(".")
            if not dot or key in addressees or (own_key[:1].isupper() and isinstance(value, dict)):
                name, dot = key, ""
            is_model = (
                "." in name or name in addressees or name.partition(":")[0] in model_names() | addressees
            )
            if not dot and not is_model:
                shared[key] = value
            elif not dot and not isinstance(value, dict):
                raise UserError(f"{key} names a model. Its own settings are written --{key}.key=value.")
            elif name in addressees:
                sections.setdefault(name, {}).update({own_key: value} if dot else value)
            # A file may serve several comparisons, and so hold settings for other models.
            elif not (is_file and is_model):
                raise UserError(
                    f"'{key}' is for {name}, which is not compared.{suggestion(name, addressees)}"
                )
    if any("model" in source and not is_file for source, is_file in sources) or shared.get("variant"):
        raise UserError("In a comparison, models and their variants are written --models=GUESR,GUESR:no-gcl.")
    return shared, sections


def _check_shared(shared: Settings, known: set[str]) -> None:
    for key in shared:
        if key not in known:
            raise UserError(f"Unknown setting '{key}': none of these models has it.{suggestion(key, known)}")


def _own_settings(name: str, identity: Settings, section: Settings) -> Settings:
    """A section's settings over its own `config_files`, such as the best.yaml of a search."""
    section = dict(section)
    files = section.pop("config_files", ())
    if not isinstance(files, str | Path | list | tuple):
        raise UserError(f"{name}.config_files should be a file name, or a list of them.")
    own = gather(files, section)
    model, variant = own.pop("model", None), own.pop("variant", None)
    if model and _class_name(model) != _class_name(identity["model"]):
        raise UserError(f"The settings for {name} hold model: {model}, which --models does not say.")
    if variant not in (None, identity["variant"]):
        raise UserError(f"The settings for {name} hold variant: {variant}, which --models does not say.")
    if own.get("dataset") == DATAFRAME:
        del own["dataset"]
    return own


def _class_name(model: str | type) -> str:
    return (import_path(model) if isinstance(model, type) else model).rpartition(".")[2]


def _on_one_split(entrants: list[Entrant]) -> list[Entrant]:
    configs = [_checked(entrant) for entrant in entrants]
    if {config["protocol"] for config in configs} in ({"ratings", "loo"}, {"ratings", "auto"}):
        ranking = next(config["protocol"] for config in configs if config["protocol"] != "ratings")
        entrants = [Entrant(label, {"protocol": ranking} | given) for label, given in entrants]
        configs = [_checked(entrant) for entrant in entrants]
    first = configs[0]
    for entrant, config in zip(entrants, configs, strict=True):
        for key in COMMON_KEYS:
            # Taking in the validation rows changes no test row, and the table marks who did.
            if config[key] != first[key] and key != "take_in_validation":
                raise UserError(
                    f"{entrants[0].label} has {key}={first[key]} and {entrant.label} has {config[key]}. "
                    "A comparison needs one protocol and one split: give both the same, or run them apart."
                )
        if config.table is not first.table and data_digest(config) != data_digest(first):
            raise UserError(f"{entrants[0].label} and {entrant.label} read {first['dataset']} differently.")
    if is_stock(first) and first["split_seed"] is None:
        # RecBole draws its split with the training seed, which a comparison varies.
        return [Entrant(label, given | {"split_seed": first["seed"]}) for label, given in entrants]
    return entrants


def _checked(entrant: Entrant) -> Config:
    try:
        return configure(entrant.given)
    except UserError as error:
        raise UserError(f"{entrant.label}: {error}") from error
