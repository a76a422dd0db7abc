"""The reference pages for settings, commands and the Python API, written from the code."""

from pathlib import Path

from tools.reference import api, commands, settings

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTICE = "<!-- `make reference` writes this page from the code. Change the code, and not this page. -->"


def pages() -> dict[Path, str]:
    """What each page should hold. Raises `Undescribed` for a setting or an argument with no description."""
    writers = {"settings.md": settings, "commands.md": commands, "python.md": api}
    return {FOLDER / name: "\n\n".join([*each.blocks(), _NOTICE]) + "\n" for name, each in writers.items()}
