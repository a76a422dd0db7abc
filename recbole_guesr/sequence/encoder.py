"""A causal Transformer over packed sequences."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_guesr.sequence.dropout import StripDropout
from recbole_guesr.sequence.packing import Segments, distances

RECENCY_DECAY = 0.8


def recency_mean(states: Tensor, mask: Tensor) -> Tensor:
    """The mean of each prefix, an item's weight decaying with its age. [rows, width, d] -> the same."""
    log_weights = distances(states.shape[1], states.device) * torch.tensor(RECENCY_DECAY).log()
    return (mask + log_weights.to(mask.dtype)).softmax(dim=-1) @ states


class SelfAttention(nn.Module):
    """Multi-head attention with a learned bias for each distance back.

    Distances, unlike absolute positions, mean the same wherever a history was cut.
    """

    def __init__(self, size: int, n_heads: int, max_length: int, dropout: float) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.project = nn.Linear(size, 3 * size)
        self.merge = nn.Linear(size, size)
        self.dropout = StripDropout(dropout)
        slopes = torch.linspace(1, 0, n_heads + 1)[:-1, None]
        self.distance_bias = nn.Parameter(-slopes * torch.arange(max_length).log1p())

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """[rows, width, d], with a `prefix_mask` -> [rows, width, d]."""
        rows, width, size = states.shape
        projected = self.project(states).view(rows, width, 3, self.n_heads, -1)
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        bias = self.distance_bias.index_select(1, distances(width, states.device).abs().flatten())
        logits = queries @ keys.mT
        logits = torch.add(
            bias.view(-1, width, width).to(logits.dtype), logits, alpha=queries.shape[-1] ** -0.5
        ).add_(mask[:, None])
        mixed = self.dropout(logits.softmax(dim=-1)) @ values
        return self.merge(mixed.transpose(1, 2).reshape(rows, width, size))


class TransformerLayer(nn.Module):
    """Attention, then a feed-forward network, with LayerNorm after each residual sum."""

    def __init__(self, attention: SelfAttention, size: int, inner_size: int, dropout: float) -> None:
        super().__init__()
        self.attention = attention
        self.widen, self.narrow = nn.Linear(size, inner_size), nn.Linear(inner_size, size)
        self.attention_norm, self.output_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.dropout = StripDropout(dropout)

    def forward(self, states: Tensor, segments: Segments) -> Tensor:
        states = self.attention_norm(states + self.dropout(self.attention(states, segments.mask)))
        return self.output_norm(states + self.dropout(self.narrow(functional.gelu(self.widen(states)))))


class Encoder(nn.Module):
    """The sequential patterns Z = Transformer(S) + S W^z of every prefix (section 4.3)."""

    def __init__(
        self,
        *,
        size: int,
        inner_size: int,
        n_layers: int,
        n_heads: int,
        max_length: int,
        dropout: float,
        attention_dropout: float,
        recency_weight: float,
    ) -> None:
        super().__init__()
        self.recency_weight = recency_weight
        self.input_norm = nn.LayerNorm(size)
        self.dropout = StripDropout(dropout)
        self.layers = nn.ModuleList(
            TransformerLayer(
                SelfAttention(size, n_heads, max_length, attention_dropout), size, inner_size, dropout
            )
            for _ in range(n_layers)
        )
        self.residual = nn.Linear(size, size, bias=False)

    def forward(self, vectors: Tensor, segments: Segments) -> Tensor:
        """Item vectors [rows, width, d] -> the same."""
        vectors = self.input_norm(vectors)
        states = inputs = self.dropout(vectors)
        if self.recency_weight:
            states = states.add(self.dropout(recency_mean(vectors, segments.mask)), alpha=self.recency_weight)
        for layer in self.layers:
            states = layer(states, segments)
        return states + self.residual(inputs)
