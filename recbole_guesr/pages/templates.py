"""Fill a template. Every value is escaped."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from recbole_guesr.pages.figures import as_source


def fill(template: Path, filters: dict[str, Callable[..., str]], **values: Any) -> str:
    """The template may include the others of its folder, and the "head.html" of this one."""
    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters, picture=as_source)
    return environment.get_template(template.name).render(values)
