"""Top-k lists from a block of scores."""

from typing import NamedTuple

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


def top_k(scores: Tensor | Lists, k: int) -> Lists:
    """The best min(k, items) scores of each row and their columns. [B, items] -> [B, k], [B, k].

    The k best scores lie in the k groups of columns with the largest maxima. Taking maxima is
    vectorised and `torch.topk` is not, so on a large catalogue it only sees those groups.
    """
    if isinstance(scores, Lists):
        return Lists(scores.scores[:, :k], scores.items[:, :k])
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
