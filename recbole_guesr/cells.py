"""Keep text from users' files inert in the tables that we write."""

import re

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def spreadsheet_safe(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would otherwise run it as a formula.

    A plain negative number is no formula, and stays as it is.
    """
    return f"'{text}" if _FORMULA_START.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text
