"""Refuse wrong settings before any long work."""

import codecs
import inspect
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator
from recbole.config import Config
from recbole.evaluator import metric_types
from recbole.evaluator.register import metric_information, metrics_dict
from recbole.utils import EvaluatorType

from recbole_guesr.errors import UserError, suggestion
from recbole_guesr.settings.validation import read_settings

MAX_HISTORY_LENGTH = 2_000
MAX_TOPK = 10_000
# RecBole reads these, but its property files do not list them.
_UNLISTED_KEYS = {"model", "dataset", "encoding", "reg_weight", "tail_ratio", "ft_ratio", "eta", "beta"}
_INTERVAL = re.compile(r"\s*[\[(]([^,]+),([^,]+)[\])]\s*")


def _check_intervals(text: Any) -> Any:
    """RecBole ignores an interval that it cannot read."""
    for part in [] if text is None else str(text).split(";"):
        try:
            low, high = map(float, _INTERVAL.fullmatch(part).groups())  # type: ignore[union-attr]
        except (AttributeError, ValueError):
            raise ValueError("it should be an interval, such as [5,inf)") from None
        if low > high:
            raise ValueError("the interval is empty")
    return text


Count = Annotated[int, Field(ge=0)]
Size = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1)]
Intervals = Annotated[Any, AfterValidator(_check_intervals)]
Ratios = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=3, max_length=3)]
Mode = Annotated[str, Field(pattern=r"^(full|labeled|(uni|pop)[1-9]\d*)$")]


class Split(BaseModel):
    model_config = ConfigDict(extra="forbid")

    LS: Literal["valid_and_test", "valid_only", "test_only"] | None = None
    RS: Ratios | None = None
    TS: Ratios | None = None

    @model_validator(mode="after")
    def _one_method(self) -> "Split":
        if len(self.model_fields_set) != 1 or not (self.LS or (self.RS or self.TS or [0])[0]):
            raise ValueError("split should hold one of LS, RS or TS, and leave rows to train on")
        return self


class EvalArgs(BaseModel):
    model_config = ConfigDict(extra="forbid")

    split: Split | None = None
    order: Literal["TO", "RO"] = "TO"
    group_by: Literal["user", "none", "None"] | None = None
    mode: Mode | dict[Literal["valid", "test"], Mode] = "full"


class GivenSettings(BaseModel):
    """The ranges of RecBole's general keys. Only those that the user gave are checked."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    epochs: Size = 1
    train_batch_size: Size = 1
    eval_batch_size: Size = 1
    learning_rate: Annotated[float, Field(gt=0)] = 1
    weight_decay: Annotated[float, Field(ge=0)] = 0
    eval_step: Count = 0
    stopping_step: Count = 0
    worker: Count = 0
    seed: Seed = 0
    split_seed: Seed = 0
    MAX_ITEM_LIST_LENGTH: Annotated[int, Field(ge=1, le=MAX_HISTORY_LENGTH)] = 1
    topk: Annotated[list[Annotated[int, Field(ge=1, le=MAX_TOPK)]], Field(min_length=1)] = []
    metrics: Annotated[list[str], Field(min_length=1)] = []
    valid_metric: Name = ""
    data_path: Name = ""
    checkpoint_dir: Name = ""
    field_separator: Name = ""
    seq_separator: Name = ""
    eval_args: EvalArgs | None = None
    user_inter_num_interval: Intervals = None
    item_inter_num_interval: Intervals = None
    val_interval: dict[str, list[Any] | Annotated[str, AfterValidator(_check_intervals)]] | None = None
    rm_dup_inter: Literal["first", "last"] | None = None
    load_col: dict[str, list[str] | Literal["*"]] | None = None
    column_aliases: dict[str, str] | None = None
    clip_grad_norm: dict[Literal["max_norm", "norm_type"], float] | None = None
    benchmark_filename: Annotated[list[str], Field(min_length=3, max_length=3)] | None = None
    learner: str = ""
    encoding: str | None = None

    @field_validator("topk", "metrics", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return list(value) if isinstance(value, list | tuple) else [value]

    @field_validator("metrics")
    @classmethod
    def _known_metrics(cls, names: list[str]) -> list[str]:
        for name in names:
            if name.lower() not in metric_types:
                raise ValueError(f"there is no metric '{name}'.{suggestion(name, metric_types)}")
        return names

    @field_validator("learner")
    @classmethod
    def _known_learner(cls, name: str) -> str:
        """RecBole takes any other name for Adam."""
        known = ("adam", "adamw", "sgd", "adagrad", "rmsprop", "sparse_adam")
        if name.lower() not in known:
            raise ValueError(f"it should be one of {', '.join(known)}")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(str(error)) from None


def check_given(given: dict[str, Any]) -> None:
    """Check what RecBole's Config would stumble over. "auto" is left to the model that offers it."""
    read_settings(GivenSettings, {key: value for key, value in given.items() if value != "auto"})


def check_config(config: Config, given: dict[str, Any]) -> None:
    """Check the keys, and the settings that depend on the model."""
    settings_class = getattr(config.model_class, "settings_class", None)
    own_keys = set(settings_class.model_fields) if settings_class else set()
    known = known_keys(config)
    for key, value in given.items():
        if key not in known:
            raise UserError(f"Unknown setting '{key}' for {config['model']}.{suggestion(key, known)}")
        if key not in own_keys:
            _check_like_default(key, value, config.internal_config_dict.get(key))
    if settings_class:
        read_settings(settings_class, config)
    if (
        config["n_heads"]
        and isinstance(config["hidden_size"], int)
        and config["hidden_size"] % config["n_heads"]
    ):
        raise UserError(
            f"hidden_size={config['hidden_size']} must be a multiple of n_heads={config['n_heads']}."
        )
    _check_metrics(config)


def known_keys(config: Config) -> set[str]:
    """Keys with a default, RecBole's general keys, and those that the model's own code reads."""
    known = {*config.internal_config_dict, *_UNLISTED_KEYS, *GivenSettings.model_fields}
    known.update(getattr(config.model_class, "settings_class", GivenSettings).model_fields)
    for ancestor in config.model_class.__mro__:
        code = getattr(inspect.unwrap(ancestor.__init__), "__code__", None)
        known.update(
            name for name in getattr(code, "co_consts", ()) if isinstance(name, str) and name.isidentifier()
        )
    return known


def _check_like_default(key: str, value: Any, default: Any) -> None:
    """Stock models declare no ranges, so a value must be of its default's kind."""
    if isinstance(default, bool):
        expected, fits = "true or false", isinstance(value, bool)
    elif not isinstance(default, int | float) or value is None:
        return
    elif isinstance(value, bool) or not isinstance(value, int | float):
        expected, fits = "a number", False
    elif "dropout" in key:
        expected, fits = "from 0 to 1", 0 <= value <= 1
    elif key.endswith(("_size", "_heads")):
        expected, fits = "a whole number above 0", isinstance(value, int) and value > 0
    else:
        expected, fits = "0 or more", value >= 0 or default < 0
    if not fits:
        raise UserError(f"{key}={value!r}: it should be {expected}.")


def _check_metrics(config: Config) -> None:
    names = [name.lower() for name in config["metrics"]]
    with_k = {name for name in names if {"rec.topk", "rec.items"} & set(metric_information[name])}
    with_k |= {name for name in names if getattr(metrics_dict[name], "per_topk", False)}
    reported = [name for name in names if name not in with_k]
    reported += [f"{name}@{k}" for name in names if name in with_k for k in config["topk"]]
    if config["valid_metric"].lower() not in reported:
        raise UserError(
            f"valid_metric={config['valid_metric']} is not measured. Choose from {', '.join(reported)}."
        )
    if config["eval_type"] == EvaluatorType.RANKING and "labeled" in config["eval_args"]["mode"].values():
        raise UserError("Ranking metrics need mode full, uniN or popN in eval_args, not labeled.")
