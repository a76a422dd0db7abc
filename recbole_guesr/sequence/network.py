"""From a sequence of item vectors to interests: the encoder, then the capsules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.sequence.encoder import Encoder
from recbole_guesr.sequence.interests import InterestCapsules
from recbole_guesr.sequence.packing import pack_padded, prefix_mask
from recbole_guesr.sequence.scoring import block_rows


class InterestNetwork(nn.Module):
    """The arguments that are not the capsules' are `Encoder`'s. `arguments` holds them all, to rebuild it."""

    def __init__(self, *, size: int, n_interests: int, rounds: int, residual: bool, **encoder: Any) -> None:
        super().__init__()
        capsules: dict[str, Any] = {"n_interests": n_interests, "rounds": rounds, "residual": residual}
        self.arguments = {"size": size, **capsules, **encoder}
        self.encoder = Encoder(size=size, **encoder)
        self.capsules = InterestCapsules(size, **capsules)

    def forward(self, table: Tensor, sequences: Tensor, lengths: Tensor) -> Tensor:
        """Interests of right-padded sequences. [n_items, d], [n, length], [n] -> [interests, n, d]."""
        step = block_rows(int(lengths.float().mean() + 1) * table.shape[1], table.device)
        blocks = zip(sequences.split(step), lengths.split(step), strict=True)
        return torch.cat([self._whole(table, *pack_padded(*block)) for block in blocks], dim=1)

    def packed(self, vectors: Tensor, positions: Tensor) -> Tensor:
        """Interests of the prefix ending at each cell. [rows, width, d] -> [interests, rows * width, d]."""
        mask = prefix_mask(positions, vectors.dtype)
        patterns = self.encoder(vectors, mask)
        return self.capsules(patterns, patterns, mask)

    def _whole(self, table: Tensor, items: Tensor, positions: Tensor, cells: Tensor) -> Tensor:
        """Routes only the prefixes that end at the flat `cells`."""
        mask = prefix_mask(positions, table.dtype)
        patterns = self.encoder(functional.embedding(items, table), mask)
        rows, columns = cells // items.shape[1], cells % items.shape[1]
        return self.capsules(
            patterns.index_select(0, rows), patterns[rows, columns, None], mask[rows, columns, None]
        )
