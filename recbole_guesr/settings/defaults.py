"""Find and read the YAML files under properties/."""

from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds properties/ inside the package; a checkout holds it alongside.
PROPERTIES = (_PACKAGE if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent) / "properties"


def names(folder: str) -> list[str]:
    """The names of the YAML files in one folder of properties/."""
    return sorted(path.stem for path in (PROPERTIES / folder).glob("*.yaml"))


def read(folder: str, name: str) -> dict[str, Any]:
    """The settings in properties/<folder>/<name>.yaml, or none if there is no such file."""
    if name not in names(folder):
        return {}
    return yaml.safe_load((PROPERTIES / folder / f"{name}.yaml").read_text(encoding="utf-8")) or {}
