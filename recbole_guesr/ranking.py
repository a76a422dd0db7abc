"""From a block of scores to top-k lists: the one filter and the one order, in evaluation and in serving."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# `sequence.screening` sorts by insertion, which is slow for longer lists.
MAX_SCREENED = 128
_GROUP_SIZE = 16

Pairs = tuple[Tensor, Tensor]


class Lists(NamedTuple):
    """Each query's best items, best first. Both [n, k]; a score of -inf marks a place left empty."""

    scores: Tensor
    items: Tensor


@dataclass(frozen=True)
class Filter:
    """What a block of queries may not be given.

    Attributes:
        hidden: pairs of a query's row and an item, such as one that it has seen.
        excluded: the items that no query gets. The padding item belongs among them.
        allowed: the only items that any query may get, in ascending order; None for all.
        confined: the only items that a query may get, by its row.
    """

    hidden: Pairs | None = None
    excluded: Tensor = field(default_factory=lambda: torch.tensor([0]))
    allowed: Tensor | None = None
    confined: dict[int, Tensor] = field(default_factory=dict)

    @classmethod
    def of(cls, hidden: Pairs | Tensor | None) -> "Filter":
        """From RecBole's index of the scores to hide: pairs, or a mask [n, items] that hides the padding."""
        if not isinstance(hidden, Tensor):
            return cls(hidden)
        mask = hidden.numpy()
        for_all = mask.all(axis=0)
        rows, items = map(torch.from_numpy, np.divmod(np.flatnonzero(mask > for_all), mask.shape[1]))
        return cls((rows, items), torch.from_numpy(np.flatnonzero(for_all)))

    def __getitem__(self, rows: np.ndarray) -> "Filter":
        """The filter of some of the queries, whose `rows` ascend."""
        confined = {new: self.confined[old] for new, old in enumerate(rows.tolist()) if old in self.confined}
        if self.hidden is None:
            return replace(self, confined=confined)
        owners, items = (each.numpy() for each in self.hidden)
        kept = np.isin(owners, rows)
        hidden = torch.from_numpy(rows.searchsorted(owners[kept])), torch.from_numpy(items[kept])
        return replace(self, hidden=hidden, confined=confined)

    def hide(self, scores: Tensor, value: float = -torch.inf) -> Tensor:
        """Put `value` in place of the scores of all that may not be given. [..., n, items] -> the same."""
        scores[..., self.excluded] = value
        if self.hidden is not None:
            scores[..., self.hidden[0], self.hidden[1]] = value
        if self.allowed is not None:
            _keep_only(scores, self.allowed, value)
        for row, items in self.confined.items():
            _keep_only(scores[..., row, :], items, value)
        return scores

    def best(self, scores: Tensor, k: int) -> Lists:
        """The top k of `scores` [n, items], which this overwrites."""
        if self.allowed is None:
            return top_k(self.hide(scores), k)
        values, places = top_k(replace(self, allowed=None).hide(scores).index_select(1, self.allowed), k)
        return Lists(values, self.allowed[places])

    def best_of(self, candidates: Tensor, scores: Tensor, k: int) -> Lists:
        """The top k of each query's own `candidates` by their `scores`, ties in that order. Both [n, m]."""
        items = candidates.numpy()
        barred = _among(items, self.excluded.numpy())
        if self.hidden is not None:
            rows, hidden = np.arange(len(items))[:, None], [each.numpy() for each in self.hidden]
            barred |= _among(rows << 32 | items, hidden[0] << 32 | hidden[1])
        if self.allowed is not None:
            barred |= ~_among(items, self.allowed.numpy())
        for row, own in self.confined.items():
            barred[row] |= ~_among(items[row], own.numpy())
        values, places = top_k(scores.masked_fill(torch.from_numpy(barred), -torch.inf), k)
        return Lists(values, candidates.gather(1, places))


def _among(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`np.isin` for numbers of 0 and more, which is several times as fast on one query's few."""
    keys = np.sort(np.append(keys, -1))
    return keys.take(keys.searchsorted(values), mode="clip") == values


def _keep_only(scores: Tensor, items: Tensor, value: float) -> None:
    kept = scores[..., items]
    scores.fill_(value)[..., items] = kept


def top_k(scores: Tensor | Lists, k: int) -> Lists:
    """The best min(k, items) scores of each row and their columns. [B, items] -> [B, k], [B, k].

    Of equal scores the lower column comes first, so a shorter list is the start of a longer one.
    """
    if isinstance(scores, Lists):
        return Lists(scores.scores[:, :k], scores.items[:, :k])
    values, columns = largest(scores, k + 1)
    tied = (values[:, 1:] == values[:, :-1]) & (values[:, 1:] > -torch.inf)
    values, columns = values[:, :k], columns[:, :k]
    if not tied.any():
        return Lists(values, columns)
    if k < scores.shape[1] and len(rows := tied[:, -1].nonzero().flatten()):
        columns[rows] = _settle_last_places(scores[rows], values[rows], columns[rows])
    columns, order = columns.sort()
    values, order = values.gather(1, order).sort(descending=True, stable=True)
    return Lists(values, columns.gather(1, order))


def _settle_last_places(scores: Tensor, values: Tensor, columns: Tensor) -> Tensor:
    """Where a tie runs past the end of a list, give its places to its lowest columns. -> [B, k]."""
    bar, k = values[:, -1:], values.shape[1]
    earliness = torch.arange(scores.shape[1], 0, -1, dtype=torch.int32, device=scores.device)
    lowest = largest((scores == bar) * earliness, k).items
    places = torch.arange(k, device=scores.device) - (values != bar).sum(1, keepdim=True)
    return torch.where(places < 0, columns, lowest.gather(1, places.clamp(min=0)))


def largest(scores: Tensor, k: int) -> Lists:
    """`top_k`, with ties in any order.

    The k best scores lie in the k groups of columns with the largest maxima. Taking maxima is
    vectorised and `torch.topk` is not, so on a large catalogue it only sees those groups.
    """
    width = scores.shape[1]
    groups = width // _GROUP_SIZE
    if groups < 4 * k:
        return Lists(*scores.topk(min(k, width)))
    grouped = groups * _GROUP_SIZE
    maxima = scores[:, :grouped].unflatten(1, (_GROUP_SIZE, groups)).amax(1)
    best_groups = maxima.topk(k, sorted=False).indices
    members = best_groups[:, :, None] + torch.arange(0, grouped, groups, device=scores.device)
    remainder = torch.arange(grouped, width, device=scores.device).expand(len(scores), -1)
    candidates = torch.cat([members.flatten(1), remainder], dim=1)
    values, places = scores.gather(1, candidates).topk(k)
    return Lists(values, candidates.gather(1, places))


def hit_table(scores: Tensor | Lists, rows: Tensor, items: Tensor, k: int) -> Tensor:
    """Which of each row's top k are relevant, then its number of relevant items. [B, items] -> [B, k + 1].

    `rows` and `items` list the relevant pairs, once each. An item scored -inf is no candidate, so it
    is no hit even where too few candidates remain to fill the list.
    """
    values, columns = top_k(scores, k)
    rows, items = rows.to(values.device), items.to(values.device)
    table = torch.zeros(len(values), k + 1, dtype=torch.int32, device=values.device)
    hits = (columns[rows] == items[:, None]) & (values[rows] > -torch.inf)
    table[:, : columns.shape[1]].index_add_(0, rows, hits.int())
    table[:, k] = torch.bincount(rows, minlength=len(values))
    return table
