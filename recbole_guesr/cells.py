"""Keep text from users' files inert in the tables that we write."""

import re

_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# Controls, lone surrogates, line breaks, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\0-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_PLAIN = re.compile(r"[\w.-]+")
# A spreadsheet in much of Europe cuts a line at semicolons, whatever quotes stand round the text.
_INNER_FORMULA = re.compile(r'(?<=[;\t\r\n])(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def spreadsheet_safe(text: str) -> str:
    """`text`, with an apostrophe before whatever a spreadsheet would otherwise run as a formula.

    Letters, digits, `_`, `-` and `.` alone can call nothing, so such a text stays as it is and still joins.
    """
    text = _INNER_FORMULA.sub("'", text)
    return f"'{text}" if _FORMULA_START.match(text) and not _PLAIN.fullmatch(text) else text


def terminal_safe(text: str) -> str:
    """`text`, with an escape such as \\x1b in place of each character that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
