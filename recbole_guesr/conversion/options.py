"""What a user may say about the tables given to `convert`. Each field is also a flag."""

from dataclasses import dataclass, field
from typing import Any


def _option(description: str, default: bool | None = None) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass(frozen=True)
class TableOptions:
    """A column is given by its name, or by its position counted from 1. None means: recognise it."""

    user_column: str | None = _option("the column of user ids")
    item_column: str | None = _option("the column of item ids")
    rating_column: str | None = _option("the column of ratings, or 'none'")
    time_column: str | None = _option("the column of times; date+time joins two")
    file_order: bool = _option("the rows are in time order, oldest first; read no time column", False)
    date_format: str | None = _option("dmy or mdy, for dates like 01/02/2024; or a strptime pattern")
    separator: str | None = _option(r"between cells, such as ; or \t or ::")
    no_quotes: bool = _option("a double quote is an ordinary character", False)
    encoding: str | None = _option("of text files, such as utf-16 or cp1252 (default: UTF-8)")
    items_id_column: str | None = _option("the item table's column of item ids")
    category_column: str | None = _option("the item table's column of categories")
    category_separator: str | None = _option("between the categories in one cell")
    items_separator: str | None = _option("between the item table's cells")
    items_encoding: str | None = _option("of the item table, if it differs from --encoding")
