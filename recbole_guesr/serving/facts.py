"""What can truly be said of an item, or of two. Each claim is held against the file's own rows and text."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.clock import has_clock
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence.past import step_numbers
from recbole_guesr.evidence.reasons import likeness
from recbole_guesr.serving.descriptions import Descriptions, category_key
from recbole_guesr.serving.lister import Lister

OFTEN_USERS, OFTEN_SHARE, FOLLOWING_VISITS = 3, 0.02, 3
LIKE_TITLES, LIKE_CATEGORIES = 0.25, 0.5
POPULAR_SHARE, FEWEST_POPULAR = 0.05, 10


class Facts:
    """Each method gives words about `item`, or None where they would not be true."""

    def __init__(self, lister: Lister, descriptions: Descriptions) -> None:
        file = lister.file
        self._lister, self._descriptions = lister, descriptions
        items, owners = file.histories.items, Queries.known(file.histories).owners()
        times = np.arange(len(items)) if file.times is None else file.times
        self._now = has_clock(owners, times) and (not file.reranker or file.reranker.counts.period < np.inf)
        # Visits are numbered so that no user's lie within reach of another's.
        visits = step_numbers(times, True) + (FOLLOWING_VISITS + 1) * owners
        by_item = np.argsort(items, kind="stable")
        self._users, self._visits = owners[by_item], visits[by_item]
        self._offsets = np.append(0, np.bincount(items, minlength=lister.n_items).cumsum())

    def name(self, item: int) -> str:
        return self._descriptions.titles[item] or f"item {self._lister.file.item_ids[item - 1]}"

    def popular(self, item: int) -> str | None:
        if not self._popular[item]:
            return None
        return "is popular now" if self._now else "is popular"

    def often_with(self, item: int, other: int, had: bool) -> str | None:
        """`had` says that the user who asks has had both, and so is no witness."""
        users, visits = self._rows(other)
        _, item_visits = self._rows(item)
        enough = max(OFTEN_USERS, OFTEN_SHARE * _distinct(users)) + had
        if self._both(item, other) < enough:
            return None
        before, through, after = (
            item_visits.searchsorted(visits + ahead) for ahead in (0, 1, 1 + FOLLOWING_VISITS)
        )
        follows, together = _distinct(users[after > through]), _distinct(users[through > before])
        if follows >= enough and follows > 2 * together:
            return f"often follows {self.name(other)}"
        return f"often goes with {self.name(other)}"

    def ever_with(self, item: int, other: int, had: bool) -> str | None:
        witnesses = self._both(item, other) - had
        if witnesses < 1:
            return None
        return f"{'others' if witnesses > 1 else 'someone else'} had both it and {self.name(other)}"

    def like(self, item: int, other: int, _had: bool) -> str | None:
        """Only a ranker reads text."""
        reranker, described = self._lister.file.reranker, self._descriptions
        titles, categories = likeness(reranker, item, other) if reranker else (0, 0)
        if titles >= LIKE_TITLES:
            return f"is like {self.name(other)}"
        shared = [each for each in described.categories[item] if each in described.categories[other]]
        if categories < LIKE_CATEGORIES or not shared:
            return None
        rarest = min(reversed(shared), key=lambda each: len(described.members[category_key(each)]))
        return f"is in {rarest}, like {self.name(other)}"

    @cached_property
    def _popular(self) -> NDArray:
        """An item that ties with one beyond the last place is not among them."""
        scores = self._lister.popular[0].numpy()
        places = min(max(FEWEST_POPULAR, int(POPULAR_SHARE * len(scores))), len(scores) // 2)
        return scores > np.sort(scores)[-1 - places]

    def _rows(self, item: int) -> tuple[NDArray, NDArray]:
        rows = slice(self._offsets[item], self._offsets[item + 1])
        return self._users[rows], self._visits[rows]

    def _both(self, item: int, other: int) -> int:
        """How many users have had both."""
        fewer, more = sorted((self._rows(each)[0] for each in (item, other)), key=len)
        return _distinct(fewer[more.take(more.searchsorted(fewer), mode="clip") == fewer])


def _distinct(ascending: NDArray) -> int:
    return int(np.count_nonzero(ascending[1:] != ascending[:-1])) + bool(len(ascending))
