"""Find a table's header, and the columns that play each role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from recbole_guesr.conversion.opening import NoRows
from recbole_guesr.conversion.options import TableOptions
from recbole_guesr.errors import UserError

# Compared in lower case, without spaces or punctuation. An earlier name wins.
_USUAL_NAMES = {
    "user": "userid reviewerid customerid clientid visitorid memberid uid user customer username sessionid "
    "buyerid shopperid accountid customerno customernumber customercode custid client visitor",
    "item": "itemid movieid businessid parentasin asin productid articleid bookid trackid songid sku isbn "
    "iid item product movie stockcode productcode itemcode skuid productsku itemno itemnumber productno "
    "productnumber articleno articlenumber ean upc gtin barcode videoid gameid recipeid animeid artistid",
    "sequence": "items itemids sequence itemsequence itemidlist itemlist history products productids",
    "rating": "rating stars overall score",
    "time": "timestamp unixreviewtime datetime eventtime createdat orderdate purchasedate ts time date "
    "invoicedate transactiondate eventdate reviewdate saledate eventtimestamp orderdatetime ordertime "
    "purchasetime transactiontime orderedat purchasedat unixtime",
    "session": "sessionid session visitid",
    "title": "title productname itemname producttitle itemtitle movietitle booktitle name description "
    "productdescription itemdescription",
    "category": "categories category genres genre tags maincategory "
    "productcategory itemcategory categoryname",
}
USUAL_NAMES = {role: names.split() for role, names in _USUAL_NAMES.items()}
_ANY_USUAL_NAME = {"id"}.union(*USUAL_NAMES.values())
# Book-Rating is a user's rating, but average_rating is the item's.
_A_RATING = r"(?!.*(av(era)?ge?|mean|num|total|count|content|age)).*(ratings?|ratingvalue|stars|reviewscore)"


@dataclass(frozen=True)
class Role:
    """`given` is the value of `flag`. `position` is its index in a row of a table with no header."""

    flag: str
    given: Any
    usual: list[str]
    position: int | None = None
    required: bool = False


@dataclass(frozen=True)
class Layout:
    """The first `skipped` rows are the header and what stands above it. `names` is None with no header.

    A role has one column, but a time may be joined from several. The user named the roles in `given`.
    If `open_ended`, the last column takes in all the cells after it. A table that `continues` an earlier
    one may be as short as one visit.
    """

    skipped: int
    width: int
    names: list[str] | None
    columns: dict[str, list[int]]
    given: frozenset[str] = frozenset()
    open_ended: bool = False
    continues: bool = False

    def name(self, position: int) -> str:
        return (self.names and self.names[position]) or f"column {position + 1}"

    def label(self, role: str) -> str:
        return "+".join(map(self.name, self.columns[role]))


def simplified(name: str) -> str:
    """A name without case, spaces, punctuation or the type that an atomic file's header gives it."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def count_usual_names(row: list[str]) -> int:
    return len(_ANY_USUAL_NAME.intersection(map(simplified, row)))


def find_layout(
    top: list[list[str]],
    labels: list[Any] | None,
    roles: dict[str, Role],
    options: TableOptions,
    earlier: Layout | None = None,
) -> Layout:
    """From a table's `top` rows, and the `labels` that a DataFrame, JSON and Parquet carry.

    A column that an `earlier` table had plays the role that it had there, as if the user had named it.
    """
    roles = {key: replace(role, given=_as_flag(role.given, labels or [])) for key, role in roles.items()}
    given = frozenset(key for key, role in roles.items() if role.given is not None)
    if labels == []:
        raise NoRows(f"it is empty, with no {next(iter(roles))} column.")
    if labels is None:
        skipped, names = _find_header(top, _with_earlier_names(roles, earlier), options)
    elif labels and all(isinstance(label, int) for label in labels):
        skipped, names = 0, None
    else:
        skipped, names = 0, [str(label) for label in labels]
    rows = [row for row in top[skipped:] if any(row)]
    is_text, are_items = labels is None, "user" not in roles
    if names is not None:
        width, found = len(names), _by_name(names, rows, roles)
        context = f"Its columns are {_listing(names)}."
        if are_items and is_text and not any(found.values()) and not given:
            found = _by_position(width, roles)
    else:
        width = len(labels) if labels else max(map(_width, rows[:1] if are_items else rows), default=0)
        if is_text and not (are_items or options.sequences or "time" in given):
            _refuse_sequences(rows)
        found = _by_position(width, roles)
        context = f"It seems to have no header, and its first row is {_listing(rows[0] if rows else [])}."
    if earlier:
        recalled = {key: each for key, each in _as_before(earlier, names, width, found) if key not in given}
        found |= recalled
        given |= {key for key, positions in recalled.items() if positions}
    columns = _checked(found, roles, context)
    [item] = columns["item"]
    is_last = item == (width - 1 if names else max(map(max, columns.values())))
    open_ended = options.sequences and is_text and is_last
    return Layout(
        skipped, item + 1 if open_ended else width, names, columns, given, open_ended, bool(earlier)
    )


def _with_earlier_names(roles: dict[str, Role], earlier: Layout | None) -> dict[str, Role]:
    """So that the earlier table's header is recognised, however unusual its names."""
    if not (earlier and earlier.names):
        return roles
    return roles | {
        key: replace(role, usual=[simplified(earlier.names[earlier.columns[key][0]]), *role.usual])
        for key, role in roles.items()
        if key in earlier.columns
    }


def _as_before(
    earlier: Layout, names: list[str] | None, width: int, found: dict[str, list[int]]
) -> Iterator[tuple[str, list[int]]]:
    """Each role that the earlier table settles, and its columns. One that it passed over stays unused."""
    for key, guessed in found.items():
        before = earlier.columns.get(key, [])
        if names is None:
            if width == earlier.width or (earlier.open_ended and width > earlier.width):
                yield key, before
        elif earlier.names:
            places = [position_of(earlier.names[position], names) for position in before]
            if places and None not in places:
                yield key, [place for place in places if place is not None]
            elif guessed and position_of(names[guessed[0]], earlier.names) is not None:
                yield key, []


def _as_flag(given: Any, labels: list[Any]) -> str | None:
    """A DataFrame's label that is not text stands for its position."""
    if isinstance(given, str | None):
        return given
    return str(labels.index(given) + 1 if given in labels else given)


def _find_header(
    top: list[list[str]], roles: dict[str, Role], options: TableOptions
) -> tuple[int, list[str] | None]:
    """The header's row number and cells, or 0 and None."""
    first = next((number for number, row in enumerate(top) if _width(row) > 1), None)
    if first is None:
        flag = "--separator" if "user" in roles else "--items_separator"
        kind = UserError if any(map(any, top)) else NoRows
        raise kind(f"it is empty, or reads as one column. Give {flag}, or --no_quotes for stray quotes.")
    if options.no_header:
        return 0, None
    # An id may happen to be "name" or "item", so further down it takes two names.
    recognised = [sum(_match(row, role) is not None for role in roles.values()) for row in top]
    header = recognised.index(max(recognised)) if max(recognised) > 1 else first
    if options.header or recognised[header] or _lacks_numbers(top[header], top[header + 1 :]):
        return header + 1, top[header]
    return 0, None


def _width(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _lacks_numbers(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row has no digit, though it stands above a column of numbers or dates."""
    columns = zip(*filter(any, below), strict=False)
    return not re.search(r"\d", "".join(row)) and any(
        all(re.fullmatch(r"\d[\d.,:/ TZ+-]*", cell) for cell in column) for column in columns
    )


def _refuse_sequences(rows: list[list[str]]) -> None:
    lengths = {len(row) for row in rows}
    are_ragged = len(lengths) > 1 and len({_width(row) for row in rows}) > 1
    if are_ragged and len({row[0] for row in rows}) == len(rows):
        raise UserError(
            f"it has no header, and its rows have {min(lengths)} to {max(lengths)} cells. If each holds a "
            "user and then their items, give --sequences. Otherwise give --time_column, or correct the rows."
        )


def _match(names: list[str], role: Role) -> int | None:
    """The column with the name that was given, or else the one with the most usual name."""
    if role.given is not None and not role.given.isdecimal():
        return position_of(role.given, names)
    loose = [simplified(name) for name in names]
    return next((loose.index(name) for name in role.usual if name and name in loose), None)


def position_of(name: str, names: list[str]) -> int | None:
    """The column of that name, exactly or else loosely."""
    loose = [simplified(each) for each in names]
    if name in names:
        return names.index(name)
    return loose.index(simplified(name)) if simplified(name) and simplified(name) in loose else None


def _given(role: Role, names: list[str], width: int) -> list[int]:
    """The columns that the flag names, or none if one of them is not there."""
    joins = role.flag == "--time_column" and role.given not in names
    positions = [
        int(part) - 1 if part.isdecimal() else position_of(part, names)
        for part in (role.given.split("+") if joins else [role.given])
    ]
    found = [position for position in positions if position is not None and 0 <= position < width]
    return found if found == positions else []


def _by_name(names: list[str], rows: list[list[str]], roles: dict[str, Role]) -> dict[str, list[int]]:
    loose, found = [simplified(name) for name in names], {}
    for key, role in roles.items():
        usual = [] if (position := _match(names, role)) is None else [position]
        if role.given is not None:
            found[key] = _given(role, names, len(names))
        elif key == "time":
            found[key] = _time_in_parts(loose, rows, usual) or usual
        elif key == "rating" and not usual:
            ratings = [place for place, name in enumerate(loose) if re.fullmatch(_A_RATING, name)]
            found[key] = [place for place in ratings if _fits(rows, place, r"[\d.,]+$")][:1]
        else:
            found[key] = usual
    # Beside a review's text, a plain title is the review's.
    if "user" in roles and "title" in roles and roles["title"].given is None and "text" in loose:
        found["title"] = [position for position in found["title"] if loose[position] != "title"]
    return found


def _time_in_parts(names: list[str], rows: list[list[str]], usual: list[int]) -> list[int]:
    """A date and a clock, if the `usual` column is one of them. With no such column, a year and so on."""
    for date in (name for name in USUAL_NAMES["time"] if name.endswith("date") and name in names):
        for clock in (name for name in (date.replace("date", "time"), "time", "timeofday") if name in names):
            pair = [names.index(date), names.index(clock)]
            is_a_day = _fits(rows, pair[0], r"[^:]*(00:00:00[.0]*)?$")
            if usual[0] in pair and is_a_day and _fits(rows, pair[1], r"\d\d?:\d\d"):
                return pair
    parts = list(takewhile(names.__contains__, ("year", "month", "day", "hour", "minute", "second")))
    return [] if usual or len(parts) < 3 else [names.index(part) for part in parts]


def _fits(rows: list[list[str]], position: int, pattern: str) -> bool:
    return all(re.match(pattern, row[position]) for row in rows if position < len(row))


def _by_position(width: int, roles: dict[str, Role]) -> dict[str, list[int]]:
    found = {}
    for key, role in roles.items():
        if role.given is not None:
            found[key] = _given(role, [], width)
        else:
            found[key] = [] if role.position is None or role.position >= width else [role.position % width]
    return found


def _checked(found: dict[str, list[int]], roles: dict[str, Role], context: str) -> dict[str, list[int]]:
    """A column that the user named is not also guessed for another role."""
    columns: dict[str, list[int]] = {}
    for key in sorted(roles, key=lambda key: roles[key].given is None):
        role, positions = roles[key], found[key]
        if positions and not any(set(positions) & set(taken) for taken in columns.values()):
            columns[key] = positions
        elif role.given is not None:
            problem = "is already used" if positions else "is not a column"
            raise UserError(f"{role.flag}={role.given} {problem}. {context}")
        elif role.required:
            other = ", or give --file_order if the rows are in time order" * (key == "time")
            raise UserError(f"found no {key} column. {context} Name it with {role.flag}{other}.")
    return {key: columns[key] for key in roles if key in columns}


def _listing(cells: list[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in cells[:30])
