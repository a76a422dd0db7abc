"""What can truly be said of an item, or of two. Each claim is held against the file's own rows and text."""

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.clock import has_clock
from recbole_guesr.evidence.baselines import recent_popularity
from recbole_guesr.evidence.past import step_numbers
from recbole_guesr.evidence.reasons import likeness
from recbole_guesr.serving.descriptions import Descriptions, category_key
from recbole_guesr.serving.model_file import ModelFile

OFTEN_USERS, OFTEN_SHARE, FOLLOWING_VISITS = 3, 0.02, 3
LIKE_TITLES, LIKE_CATEGORIES = 0.25, 0.5
POPULAR_SHARE, POPULAR_PLACES, POPULAR_ROWS = 0.05, 10, 3


class Facts:
    """Each method gives words about `item`, or None where they would not be true."""

    def __init__(self, file: ModelFile, descriptions: Descriptions) -> None:
        self._file, self._descriptions = file, descriptions
        rows, n_items = file.rows(), len(file.item_ids)
        totals = np.bincount(rows.items, minlength=n_items + 1)
        reads_clock = not file.reranker or file.reranker.counts.period < np.inf
        self._now = reads_clock and has_clock(rows.users, rows.times)
        self._popular = _leading(recent_popularity(rows, n_items) if self._now else totals)
        # Visits are numbered so that no user's lie within reach of another's.
        visits = step_numbers(rows.times, True) + (FOLLOWING_VISITS + 1) * rows.users
        by_item = np.argsort(rows.items, kind="stable")
        self._users, self._visits = rows.users[by_item], visits[by_item]
        self._offsets = np.append(0, totals.cumsum())

    def name(self, item: int) -> str:
        return self._descriptions.titles[item] or f"item {self._file.item_ids[item - 1]}"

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
        reranker, described = self._file.reranker, self._descriptions
        titles, categories = likeness(reranker, item, other) if reranker else (0, 0)
        if titles >= LIKE_TITLES:
            return f"is like {self.name(other)}"
        shared = [each for each in described.categories[item] if each in described.categories[other]]
        if categories < LIKE_CATEGORIES or not shared:
            return None
        rarest = min(reversed(shared), key=lambda each: len(described.members[category_key(each)]))
        return f"is in {rarest.replace('_', ' ')}, like {self.name(other)}"

    def _rows(self, item: int) -> tuple[NDArray, NDArray]:
        rows = slice(self._offsets[item], self._offsets[item + 1])
        return self._users[rows], self._visits[rows]

    def _both(self, item: int, other: int) -> int:
        """How many users have had both."""
        fewer, more = sorted((self._rows(each)[0] for each in (item, other)), key=len)
        return _distinct(fewer[more.take(more.searchsorted(fewer), mode="clip") == fewer])


def _leading(counts: NDArray) -> NDArray:
    """Which items are popular. One that ties with an item beyond the last place is not."""
    places = min(max(POPULAR_PLACES, int(POPULAR_SHARE * len(counts))), len(counts) // 2)
    return (counts > np.sort(counts)[-1 - places]) & (counts >= POPULAR_ROWS)


def _distinct(ascending: NDArray) -> int:
    return int(np.count_nonzero(ascending[1:] != ascending[:-1])) + bool(len(ascending))
