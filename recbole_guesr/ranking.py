"""Top-k lists from a block of scores."""

import torch
from torch import Tensor

_GROUP_SIZE = 16


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The best min(k, items) scores of each row and their columns. [B, items] -> [B, k], [B, k].

    The k best scores lie in the k groups of columns with the largest maxima. Taking maxima is
    vectorised and `torch.topk` is not, so on a large catalogue it only sees those groups.
    """
    width = scores.shape[1]
    groups = width // _GROUP_SIZE
    if groups < 4 * k:
        values, columns = scores.topk(min(k, width))
        return values, columns
    grouped = groups * _GROUP_SIZE
    maxima = scores[:, :grouped].unflatten(1, (_GROUP_SIZE, groups)).amax(1)
    best_groups = maxima.topk(k, sorted=False).indices
    members = best_groups[:, :, None] + torch.arange(0, grouped, groups, device=scores.device)
    remainder = torch.arange(grouped, width, device=scores.device).expand(len(scores), -1)
    candidates = torch.cat([members.flatten(1), remainder], dim=1)
    values, places = scores.gather(1, candidates).topk(k)
    return values, candidates.gather(1, places)


def hit_table(scores: Tensor, rows: Tensor, items: Tensor, k: int) -> Tensor:
    """Which of each row's top k are relevant, then its number of relevant items. [B, items] -> [B, k + 1].

    `rows` and `items` list the relevant pairs, once each. An item scored -inf is no candidate, so it
    is no hit even where too few candidates remain to fill the list.
    """
    values, columns = top_k(scores, k)
    rows, items = rows.to(scores.device), items.to(scores.device)
    width = scores.shape[1]
    listed = torch.arange(len(scores), device=scores.device)[:, None] * width + columns
    table = torch.zeros(len(scores), k + 1, dtype=torch.int32, device=scores.device)
    table[:, : columns.shape[1]] = torch.isin(listed, rows * width + items) & (values > -torch.inf)
    table[:, k] = torch.bincount(rows, minlength=len(scores))
    return table
