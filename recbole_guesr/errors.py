"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A setting or a file is wrong. The command line prints the message alone and exits with status 2."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that names the known word nearest to `name`, to append to a message; none if it is far."""
    by_lower_case = {word.lower(): word for word in sorted(known)}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
