"""The ranges of the keys that every model has."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from recbole_guesr.settings.base import Auto, Positive, Settings, Size, Weight

MAX_HISTORY_LENGTH = 2_000
MAX_TOPK = 10_000
MAX_FOLDS = 7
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
Seed = Annotated[int, Field(ge=0, lt=2**32)]
HistoryLength = Annotated[int, Field(ge=1, le=MAX_HISTORY_LENGTH)]
Name = Annotated[str, Field(min_length=1)]
Intervals = Annotated[Any, AfterValidator(_check_intervals)]
Ratios = Annotated[list[Weight], Field(min_length=3, max_length=3)]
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


class GeneralSettings(Settings):
    """The ranges of RecBole's general keys. Only what a user gives is checked, so no default here is used."""

    epochs: Size = 1
    train_batch_size: Size = 1
    eval_batch_size: Size = 1
    learning_rate: Positive = 1
    weight_decay: Weight = 0
    eval_step: Count = 0
    stopping_step: Count = 0
    worker: Count = 0
    seed: Seed = 0
    split_seed: Seed = 0
    MAX_ITEM_LIST_LENGTH: HistoryLength = 1
    topk: Annotated[list[Annotated[int, Field(ge=1, le=MAX_TOPK)]], Field(min_length=1)] = Field(default=[])
    metrics: Annotated[list[str], Field(min_length=1)] = Field(default=[])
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
    exclude_seen: bool | Auto | None = None
    take_in_validation: bool | Auto = "auto"
    fold: Annotated[int, Field(ge=0, lt=MAX_FOLDS)] = 0
    learner: str = ""
    encoding: str | None = None

    @field_validator("topk", "metrics", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return list(value) if isinstance(value, list | tuple) else [value]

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
