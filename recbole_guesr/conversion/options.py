"""What a user may say about a table and its item table. Each field is also a flag."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, field, fields
from typing import Any

from recbole_guesr.errors import UserError, suggestion


def _option(description: str, default: bool | None = None) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class TableOptions:
    """A column is given by its name, or by its position counted from 1. None means: recognise it."""

    where: str | None = _option("keep the rows that meet this SQL condition, such as 'Quantity > 0'")
    user_column: str | None = _option("the column of user ids")
    item_column: str | None = _option("the column of item ids")
    rating_column: str | None = _option("the column of ratings, or 'none'")
    time_column: str | None = _option("the column of times; date+time or year+month+day joins several")
    file_order: bool = _option("take the rows as they stand, oldest first, and read no time column", False)
    sequences: bool = _option("read each row as a user and then all their items, oldest first", False)
    date_format: str | None = _option("how to read dates like 01/02/2024: dmy, mdy or a strptime pattern")
    header: bool = _option("take the first row for the columns' names", False)
    no_header: bool = _option("take the first row for data", False)
    separator: str | None = _option(r"what stands between cells, such as ; or \t, if it is not found unaided")
    no_quotes: bool = _option("take a double quote for an ordinary character", False)
    encoding: str | None = _option("the encoding of text files, such as utf-16 or cp1252 (default: UTF-8)")
    items_id_column: str | None = _option("the item table's column of item ids")
    title_column: str | None = _option("the column of the items' titles, or 'none'")
    category_column: str | None = _option("the column of the items' categories, or 'none'")
    category_separator: str | None = _option("what stands between the categories in one cell")
    items_separator: str | None = _option("what stands between the item table's cells")
    items_encoding: str | None = _option("the item table's encoding, if it differs from --encoding")

    @classmethod
    def of(cls, options: dict[str, Any]) -> "TableOptions":
        known = [option.name for option in fields(cls)]
        if unknown := sorted(options.keys() - known):
            raise UserError(f"A table has no option '{unknown[0]}'.{suggestion(unknown[0], known)}")
        return cls(**options)

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.default is False and value not in (True, False, None):
                raise UserError(f"{option.name} must be True or False, not {value!r}.")
            if option.default is None and not isinstance(value, str | None) and "column" not in option.name:
                raise UserError(f"{option.name} must be text, not {type(value).__name__}.")
        if self.file_order and self.time_column is not None:
            raise UserError("--file_order and --time_column both decide the order. Give one of them.")
        if self.header and self.no_header:
            raise UserError("--header and --no_header contradict each other. Give one of them.")


def add_table_flags(parser: ArgumentParser) -> None:
    """Add --items, and a flag for each option."""
    group = parser.add_argument_group("reading a table", "Give a column by name, or by number from 1.")
    group.add_argument("--items", metavar="FILE", help="a table of item ids, with titles or categories")
    for option in fields(TableOptions):
        kind: dict = {"action": "store_true"} if option.default is False else {"metavar": "TEXT"}
        group.add_argument(f"--{option.name}", default=None, help=option.metadata["help"], **kind)


def table_flags(options: Namespace) -> dict[str, Any]:
    """Those flags of `add_table_flags` that were given."""
    names = ["items", *(option.name for option in fields(TableOptions))]
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}
