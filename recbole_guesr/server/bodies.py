"""What a request may hold and how much, and what a reply holds.

The ids' types are here for the docs alone. The `Recommender` checks them, as it does in a Python call.
"""

from codecs import BOM_UTF8
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from recbole_guesr.errors import UserError, suggestion

MOST_BYTES, MOST_QUERIES, LONGEST_HISTORY, LONGEST_LIST, MOST_ROWS = 1 << 20, 1_000, 10_000, 1_000, 100_000
LIMITS = (
    f"The limits are {MOST_BYTES:,} bytes for a body, {MOST_QUERIES:,} queries for a batch, "
    f"{LONGEST_HISTORY:,} items for a history, {LONGEST_LIST:,} for k, and {MOST_ROWS:,} for the queries "
    "times k."
)

Id = str | int
Ids = Id | list[Id]
IdsByQuery = dict[str, list[Id]]
Kind = TypeVar("Kind", bound="Body")


class Body(BaseModel):
    """The arguments of the `Recommender`'s `method`."""

    method: ClassVar[str]
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    k: Annotated[int, Field(ge=1, le=LONGEST_LIST)] = 10
    """The length of each list. It is shorter where too few items remain."""
    allow: SkipValidation[Ids | IdsByQuery | None] = None
    """The only items to recommend, for all queries or for each by its name."""
    exclude: SkipValidation[Ids | IdsByQuery | None] = None
    """The items never to recommend, given in the same ways."""
    categories: SkipValidation[str | list[str] | dict[str, list[str]] | None] = None
    """Only the items of these categories, given in the same ways."""
    details: bool = False
    """Whether to add each item's `title` and `categories`."""

    @classmethod
    def read(cls: type[Kind], content: bytes) -> Kind:
        """UserError for a body that is malformed, or past a limit."""
        try:
            body = cls.model_validate_json(content.removeprefix(BOM_UTF8))
        except ValidationError as error:
            raise UserError(cls._cause(error.errors()[0])) from None
        body.check_size()
        return body

    def n_queries(self) -> int:
        raise NotImplementedError

    def is_slow(self) -> bool:
        return self.n_queries() > 1

    def check_size(self) -> None:
        _at_most(MOST_QUERIES, self.n_queries(), "The batch has {:,} queries")
        _at_most(MOST_ROWS, self.n_queries() * self.k, "The queries times k come to {:,} rows")

    @classmethod
    def _cause(cls, problem: Any) -> str:
        if not problem["loc"]:
            return f"The body should be a JSON object. {problem['msg']}."
        name = problem["loc"][0][:60]
        if problem["type"] == "extra_forbidden":
            return f"Unknown argument '{name}'.{suggestion(name, cls.model_fields)}"
        return f"{name}: {problem['msg']}."


class Recommend(Body):
    """The arguments of `recommend`. Give `users`, `history` or both."""

    method = "recommend"
    model_config = ConfigDict(json_schema_extra={"examples": [{"users": ["17"], "k": 5}]})

    users: SkipValidation[Ids | None] = None
    """One user or several. An unknown one is someone new, and is named in `warnings`."""
    history: SkipValidation[Ids | list[list[Id]] | IdsByQuery | None] = None
    """Items, oldest first, of someone new or of the session of `users`. Several make a batch."""
    at: SkipValidation[str | float | None] = None
    """When the lists are asked for, as a date or in the data's own unit. The default is the data's end."""
    exclude_seen: bool | None = None
    """Whether to hide the items that a query has had. By default, as in training."""
    explain: bool = False
    """Whether to add `because`, each item's strongest reason."""

    def n_queries(self) -> int:
        return max(_length(self.users), len(self._histories()))

    def is_slow(self) -> bool:
        """Reasons score the catalogue many times, as a batch does."""
        return self.explain or super().is_slow()

    def check_size(self) -> None:
        super().check_size()
        _at_most(LONGEST_HISTORY, max(map(_length, self._histories()), default=0), "A history has {:,} items")

    def _histories(self) -> list[Any]:
        if isinstance(self.history, dict):
            return list(self.history.values())
        is_batch = isinstance(self.history, list) and self.history and isinstance(self.history[0], list)
        return self.history if is_batch else [self.history]  # type: ignore[return-value]


class Similar(Body):
    """The arguments of `similar_items`."""

    method = "similar_items"
    model_config = ConfigDict(json_schema_extra={"examples": [{"items": ["260"], "k": 5}]})

    items: SkipValidation[Ids]
    """One item or several, each of which gets a list."""

    def n_queries(self) -> int:
        return _length(self.items)


def _length(ids: Any) -> int:
    return len(ids) if isinstance(ids, list) else 1


def _at_most(limit: int, size: int, problem: str) -> None:
    if size > limit:
        raise UserError(f"{problem.format(size)}, and the limit is {limit:,}.")


class Row(BaseModel):
    query: Id
    rank: int
    item_id: Id
    score: float
    title: str = Field("", description="With `details`.")
    categories: list[str] = Field([], description="With `details`.")
    because: str = Field("", description="With `explain`.")


class Notice(BaseModel):
    kind: str = Field(examples=["unknown_users", "unknown_items", "empty_histories"])
    ids: list[str]
    message: str


class Reply(BaseModel):
    rows: list[Row]
    warnings: list[Notice] = Field([], description="What could not be used. It is absent if all could.")


class Health(BaseModel):
    status: str = Field(examples=["ok"])
    model: int = Field(description="It is 1 at the start, and rises with each swap.")
    file: str = Field(description="The name of the file that this model came from.")
    stale: bool = Field(description="Whether that file's replacement could not be loaded. The log says why.")


class Refusal(BaseModel):
    detail: str = Field(description="The cause.")
