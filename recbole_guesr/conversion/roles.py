"""Find a table's header, and the column that plays each role."""

import re
from dataclasses import dataclass

from recbole_guesr.errors import UserError

# Compared in lower case, without spaces or punctuation. An earlier name wins.
USUAL_NAMES = {
    "user": "userid reviewerid customerid clientid visitorid memberid uid user customer username sessionid",
    "item": "itemid movieid businessid parentasin asin productid articleid bookid trackid songid sku isbn "
    "iid item product movie",
    "rating": "rating stars overall score",
    "time": "timestamp unixreviewtime datetime eventtime createdat orderdate purchasedate ts time date",
    "category": "categories category genres genre tags maincategory",
}


@dataclass(frozen=True)
class Role:
    """`given` is the value of `flag`. `position` is its index in a row of a file with no header."""

    flag: str
    given: str | None
    usual: list[str]
    position: int
    required: bool = True


@dataclass(frozen=True)
class Layout:
    """The first `skipped` rows are the header and what stands above it. `names` is None with no header."""

    skipped: int
    width: int
    names: list[str] | None
    columns: dict[str, int]

    def label(self, role: str) -> str:
        position = self.columns[role]
        return (self.names and self.names[position]) or f"column {position + 1}"


def simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_layout(
    rows: list[list[str]], names: list[str] | None, roles: dict[str, Role], separator_flag: str
) -> Layout:
    """From a text file's top `rows`, or the `names` that JSON and Parquet carry."""
    if names is not None:
        return Layout(0, len(names), names, _by_name(names, roles))
    if not any(_width(row) > 1 for row in rows):
        raise UserError(
            f"it is empty, or reads as one column. Give {separator_flag}, or --no_quotes for stray quotes."
        )
    recognised = [sum(_match(row, role) is not None for role in roles.values()) for row in rows]
    first = next(number for number, row in enumerate(rows) if _width(row) > 1)
    # One usual name further down may be an id that happens to be "item".
    header = recognised.index(max(recognised)) if max(recognised) > 1 else first
    row = rows[header][: _width(rows[header])]
    if recognised[header] or _lacks_numbers(row, roles):
        return Layout(header + 1, len(row), row, _by_name(row, roles))
    return Layout(0, len(row), None, _by_position(row, roles))


def _width(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _lacks_numbers(row: list[str], roles: dict[str, Role]) -> bool:
    """Whether a row that should hold a rating or a time has no digit, and so is a header."""
    numeric = "rating" in roles or "time" in roles
    return numeric and len(row) > 2 and not re.search(r"\d", "".join(row))


def _match(names: list[str], role: Role) -> int | None:
    """The column of that name, exactly or else loosely, or else the one with the most usual name."""
    if role.given in names and not role.given.isdecimal():
        return names.index(role.given)
    loose = [simplified(name) for name in names]
    wanted = role.usual if role.given is None or role.given.isdecimal() else [simplified(role.given)]
    return next((loose.index(name) for name in wanted if name and name in loose), None)


def _numbered(role: Role, width: int) -> int | None:
    return (
        int(role.given) - 1
        if role.given and role.given.isdecimal() and 0 < int(role.given) <= width
        else None
    )


def _by_name(names: list[str], roles: dict[str, Role]) -> dict[str, int]:
    found = {
        key: _numbered(role, len(names)) if (role.given or "").isdecimal() else _match(names, role)
        for key, role in roles.items()
    }
    return _checked(found, roles, f"Its columns are {_listing(names)}.")


def _by_position(row: list[str], roles: dict[str, Role]) -> dict[str, int]:
    positions = {-1: len(row) - 1} | {position: position for position in range(len(row))}
    found = {
        key: _numbered(role, len(row)) if role.given else positions.get(role.position)
        for key, role in roles.items()
    }
    return _checked(found, roles, f"It seems to have no header, and its first row is {_listing(row)}.")


def _checked(found: dict[str, int | None], roles: dict[str, Role], context: str) -> dict[str, int]:
    """A column that the user named is not also guessed for another role."""
    columns: dict[str, int] = {}
    for key in sorted(roles, key=lambda key: roles[key].given is None):
        role, position = roles[key], found[key]
        if position is not None and position not in columns.values():
            columns[key] = position
        elif role.given is not None:
            problem = "is not a column" if position is None else "is already used"
            raise UserError(f"{role.flag}={role.given} {problem}. {context}")
        elif role.required:
            other = ", or give --file_order if the rows are in time order" * (key == "time")
            raise UserError(f"found no {key} column. {context} Name it with {role.flag}{other}.")
    return {key: columns[key] for key in roles if key in columns}


def _listing(cells: list[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in cells[:30])
