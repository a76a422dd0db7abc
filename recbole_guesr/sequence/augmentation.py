"""CL4SRec's random views of a sequence, and its in-batch contrastive loss (Xie et al., ICDE 2022).

Each view takes right-padded sequences [n, length] and their lengths [n], and returns the same two.
"""

import torch
from torch import Tensor
from torch.nn import functional

View = tuple[Tensor, Tensor]


def crop(sequences: Tensor, lengths: Tensor, ratio: float) -> View:
    """Keep one random run that is `ratio` of the sequence, and at least one item."""
    kept = _share(lengths, ratio).clamp(min=1)
    places = _places(sequences)
    sources = (places + _random_starts(lengths, kept)).clamp(max=sequences.shape[1] - 1)
    return sequences.gather(1, sources).masked_fill(places >= kept[:, None], 0), kept


def mask(sequences: Tensor, lengths: Tensor, ratio: float, token: int) -> View:
    """Replace `ratio` of the items, chosen at random, with `token`."""
    noise = torch.rand_like(sequences, dtype=torch.float32) + (_places(sequences) >= lengths[:, None])
    chosen = noise.argsort(dim=1).argsort(dim=1) < _share(lengths, ratio)[:, None]
    return sequences.masked_fill(chosen, token), lengths


def reorder(sequences: Tensor, lengths: Tensor, ratio: float) -> View:
    """Shuffle one random run that is `ratio` of the sequence."""
    spans = _share(lengths, ratio)
    offsets = _places(sequences) - _random_starts(lengths, spans)
    inside = (offsets >= 0) & (offsets < spans[:, None])
    keys = torch.where(inside, torch.rand_like(sequences, dtype=torch.float32), offsets)
    return sequences.gather(1, keys.argsort(dim=1)), lengths


def pick(views: list[View]) -> View:
    """For each sequence, one of the views at random."""
    sequences, lengths = (torch.stack(parts) for parts in zip(*views, strict=True))
    rows = torch.arange(lengths.shape[1], device=lengths.device)
    choices = torch.randint_like(rows, len(views))
    return sequences[choices, rows], lengths[choices, rows]


def in_batch_info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Tell each view's twin from the batch's other 2n - 2 views, by dot product. [n, d], [n, d] -> []."""
    views = torch.cat([first, second])
    logits = (views @ views.T / temperature).fill_diagonal_(-torch.inf)
    return functional.cross_entropy(logits, torch.arange(len(views), device=views.device).roll(len(first)))


def _places(sequences: Tensor) -> Tensor:
    return torch.arange(sequences.shape[1], device=sequences.device)


def _share(lengths: Tensor, ratio: float) -> Tensor:
    return (lengths * ratio).long()


def _random_starts(lengths: Tensor, spans: Tensor) -> Tensor:
    """Where a run of `spans` items begins, uniform over the places where it fits. -> [n, 1]."""
    return (torch.rand_like(lengths, dtype=torch.float32) * (lengths - spans + 1)).long()[:, None]
