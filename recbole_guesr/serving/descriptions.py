"""The items' titles and categories, by item number."""

import unicodedata
from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.serving.model_file import ModelFile


def category_key(name: str) -> str:
    """Atomic files join a phrase by underscores, and hold no quotes. A caller need not know that."""
    words = unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace('"', " ").split()
    return " ".join(words).lstrip("'")


class Descriptions:
    """Plain lists need none of this, so it is unpacked at its first use."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file

    @cached_property
    def titles(self) -> NDArray:
        return np.array(["", *self._catalogue.titles[: len(self._file.item_ids)]], dtype=object)

    @cached_property
    def categories(self) -> list[tuple[str, ...]]:
        """As the user's table spelled them, where that is known."""
        categories = [(), *self._catalogue.categories[: len(self._file.item_ids)]]
        if not (self._file.config.get("reading") or {}).get("underscores_are_spaces"):
            return categories
        return [tuple(name.replace("_", " ") for name in names) for names in categories]

    @cached_property
    def members(self) -> dict[str, NDArray]:
        """The items of each category, under its `category_key`."""
        members = defaultdict(list)
        for item, categories in enumerate(self.categories):
            for category in categories:
                members[category_key(category)].append(item)
        return {category: np.unique(items) for category, items in members.items()}

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self._file.catalogue()
