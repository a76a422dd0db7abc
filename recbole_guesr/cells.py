"""Keep text from users' files inert in the tables that we write."""

import re

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_PLAIN = re.compile(r"[\w.-]+")


def spreadsheet_safe(text: str) -> str:
    """`text`, after an apostrophe if a spreadsheet would otherwise run it as a formula.

    Letters, digits, `_`, `-` and `.` alone can call nothing, so such a text stays as it is and still joins.
    """
    return f"'{text}" if _FORMULA_START.match(text) and not _PLAIN.fullmatch(text) else text
