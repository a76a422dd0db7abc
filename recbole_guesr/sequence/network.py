"""From a sequence of item vectors to interests: the encoder, then the capsules."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.sequence.encoder import Encoder
from recbole_guesr.sequence.interests import InterestCapsules
from recbole_guesr.sequence.packing import pack_padded, prefix_mask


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
        items, positions, cells = pack_padded(sequences, lengths)
        return self.packed(functional.embedding(items, table), positions, cells)

    def packed(self, vectors: Tensor, positions: Tensor, cells: Tensor) -> Tensor:
        """Interests of the prefixes ending at the flat `cells`. [rows, width, d] -> [interests, cells, d]."""
        mask = prefix_mask(positions, vectors.dtype)
        return self.capsules(self.encoder(vectors, mask), mask, cells)
