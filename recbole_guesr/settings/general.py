"""The ranges and meanings of the keys that every model has."""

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
    """The keys of every model. Only what a user gives is checked, so no default here is used."""

    variant: Any = None
    """A named set of settings. Several stack from left to right, as in `paper+no-gcl`."""
    epochs: Size = 1
    """The most epochs to train."""
    train_batch_size: Size = 1
    """The number of examples in a training step."""
    eval_batch_size: Size = 1
    """How much is scored at once in an evaluation."""
    learner: str = ""
    """The optimiser: `adam`, `adamw`, `sgd`, `adagrad`, `rmsprop` or `sparse_adam`."""
    learning_rate: Positive = 1
    """The optimiser's learning rate."""
    weight_decay: Weight = 0
    """The optimiser's weight decay."""
    eval_step: Count = 0
    """The number of epochs between validations. With 0 there are none."""
    stopping_step: Count = 0
    """How many validations may pass without a gain before the run stops."""
    worker: Count = 0
    """The number of extra processes for RecBole's own dataloaders."""
    seed: Seed = 0
    """The seed of training. It never changes the split, except under `protocol=recbole`."""
    split_seed: Seed = 0
    """The seed of random splits, of sampled candidates and of sampled live visits."""
    MAX_ITEM_LIST_LENGTH: HistoryLength = 1
    """How many of a history's latest items a sequential model sees. A user may have any number of rows."""
    topk: Annotated[list[Annotated[int, Field(ge=1, le=MAX_TOPK)]], Field(min_length=1)] = Field(default=[])
    """The list lengths that metrics are measured at, each up to 10,000."""
    metrics: Annotated[list[str], Field(min_length=1)] = Field(default=[])
    """The metrics to report: any of RecBole's, and `UserMAE`, `RatingPrecision` and `RatingRecall`."""
    valid_metric: Name = ""
    """The metric that chooses the best epoch, and the best trial of a search."""
    data_path: Name = ""
    """The folder that holds a folder for each data set."""
    checkpoint_dir: Name = ""
    """The folder that a run's files are written to."""
    field_separator: Name = ""
    """What stands between the cells of an atomic file."""
    seq_separator: Name = ""
    """What stands between the values in one cell of an atomic file."""
    user_inter_num_interval: Intervals = None
    """Only users whose number of rows lies in this interval are kept, as in `[5,inf)`."""
    item_inter_num_interval: Intervals = None
    """The same filter for items."""
    val_interval: dict[str, list[Any] | Annotated[str, AfterValidator(_check_intervals)]] | None = None
    """Only rows whose values lie in these intervals are kept, as in `{rating: '[3,inf)'}`."""
    rm_dup_inter: Literal["first", "last"] | None = None
    """Of a user's rows with the same item, only the first or the last is kept."""
    load_col: dict[str, list[str] | Literal["*"]] | None = None
    """The columns to read from each atomic file, as in `{inter: [user_id, item_id, timestamp]}`. Under the
    plugin's protocols, the time and the rating are read without it."""
    column_aliases: dict[str, str] | None = None
    """Other names that a file's header may use, as in `{business_id: item_id}`."""
    clip_grad_norm: dict[Literal["max_norm", "norm_type"], float] | None = None
    """The limit on the gradient's norm, as in `{max_norm: 5}`."""
    benchmark_filename: Annotated[list[str], Field(min_length=3, max_length=3)] | None = None
    """The three files that are a ready-made split: `[a, b, c]` reads NAME.a.inter and so on, unfiltered."""
    protocol: Any = None
    """How the model is tested: `auto`, `future`, `loo`, `time`, `random`, `ratings`, `custom` or `recbole`.
    Unset, it is `auto` for your own table, `ratings` for a KNN model on rated data, and otherwise `loo`."""
    eval_args: EvalArgs | None = None
    """A split and candidates of your own, which make the protocol `custom`."""
    exclude_seen: bool | Auto | None = None
    """Whether the items that a user has had are hidden from their list. `auto` hides them unless 2% of the
    training rows repeat an earlier visit's item under `future`, or 10% under other protocols."""
    take_in_validation: bool | Auto = "auto"
    """Whether the model is trained again with the validation rows before its test. `auto` is true under
    `future` only."""
    fold: Annotated[int, Field(ge=0, lt=MAX_FOLDS)] = 0
    """Under `future`, by how many tenths of the rows both held-out periods are moved back."""
    valid_from: Any = None
    """Under `future`, when the validation period starts: a date, which is UTC unless it has an offset, or a
    number in the data's own unit. Unset, it starts at 80% of the rows."""
    test_from: Any = None
    """The same for the test period. Unset, it starts at 90% of the rows."""
    relevant_above: float | None = None
    """For `RatingPrecision` and `RatingRecall`, a rating above this is relevant. It is 3 under `ratings`."""
    attribute_field: Any = None
    """The .item column that gives the categories. `auto` takes the first of `categories`, `category`,
    `genres`, `genre`, `class`, `tags` and `brand`, or else the only token column that is no title. `None`
    ignores the file."""
    attribute_separator: Any = None
    """What stands between the categories in that column, if not `seq_separator`. A value in quotes stays
    whole."""
    encoding: str | None = None
    """The encoding of the data's files, if it is not UTF-8."""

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
