"""From a sequence of item vectors to interests: the encoder, then the capsules."""

from typing import Any

from torch import Tensor, nn

from recbole_guesr.sequence.encoder import Encoder
from recbole_guesr.sequence.interests import InterestCapsules
from recbole_guesr.sequence.packing import Segments, encode_padded


class InterestNetwork(nn.Module):
    """The arguments that are not the capsules' are `Encoder`'s. `arguments` holds them all, to rebuild it."""

    def __init__(self, *, size: int, n_interests: int, rounds: int, residual: bool, **encoder: Any) -> None:
        super().__init__()
        capsules: dict[str, Any] = {"n_interests": n_interests, "rounds": rounds, "residual": residual}
        self.arguments = {"size": size, **capsules, **encoder}
        self.encoder = Encoder(size=size, **encoder)
        self.capsules = InterestCapsules(size, **capsules) if n_interests else None

    def forward(self, table: Tensor, sequences: Tensor, lengths: Tensor) -> Tensor:
        """Interests of right-padded sequences. [n_items, d], [n, length], [n] -> [interests, n, d]."""
        return encode_padded(self.encode, table, sequences, lengths)

    def encode(self, vectors: Tensor, segments: Segments) -> Tensor:
        """Interests of the prefixes that end at `segments.cells`. [rows, width, d] -> [interests, n, d]."""
        return self.interests(self.encoder(vectors, segments), segments)

    def interests(self, patterns: Tensor, segments: Segments) -> Tensor:
        """As `encode`, from the encoder's patterns. With no capsules, the last pattern is the interest."""
        mask, cells = segments.mask, segments.cells
        if self.capsules is None:
            return patterns.flatten(0, 1).index_select(0, cells)[None]
        if self.training:  # nearly every cell is asked for, so whole rows are faster
            every = self.capsules(patterns, patterns, mask)
            return every if len(cells) == every.shape[1] else every.index_select(1, cells)
        rows, columns = cells // mask.shape[1], cells % mask.shape[1]
        return self.capsules(
            patterns.index_select(0, rows), patterns[rows, columns, None], mask[rows, columns, None]
        )
