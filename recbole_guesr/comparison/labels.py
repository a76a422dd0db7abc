"""Lists of models or data sets, in which each may have a label."""

from collections.abc import Callable, KeysView, Mapping
from typing import Any

from recbole_guesr.errors import UserError


def labelled(
    listed: Any, kind: str, is_whole: Callable[[str], bool] = lambda _: False
) -> list[tuple[str | None, Any]]:
    """Each entry's label, or None, and the entry itself.

    `listed` is text such as "small=BPR,Pop", a list, a dict by label, or one entry. Text that `is_whole`,
    such as an existing file's name, is not divided at its commas or its equals signs.
    """
    if isinstance(listed, str) and not is_whole(listed):
        listed = [part.strip() for part in listed.split(",") if part.strip()]
    entries: list[tuple[str | None, Any]] = []
    if isinstance(listed, Mapping):
        entries = [(str(label), entry) for label, entry in listed.items()]
    else:
        for entry in listed if isinstance(listed, list | tuple | set | KeysView) else [listed]:
            if isinstance(entry, str) and "=" in entry and not is_whole(entry):
                label, _, name = entry.partition("=")
                entries.append((label.strip(), name.strip()))
            else:
                entries.append((None, entry))
    if not entries:
        raise UserError(f"Name the {kind}s to compare, with commas between them.")
    for given, entry in entries:
        if given is not None and (
            not given or not given.isprintable() or (isinstance(entry, str) and not entry)
        ):
            raise UserError(f"{f'{given}={entry}'!r} should be a label, an equals sign and a {kind}.")
    return entries
