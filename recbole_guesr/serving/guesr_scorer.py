"""GUESR's scores from a model file: the network and the final vectors, with no graph and no Config."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from recbole_guesr.data.queries import Queries
from recbole_guesr.ranking import Filter, Lists
from recbole_guesr.sequence.network import InterestNetwork
from recbole_guesr.sequence.scoring import score_catalogue, to_queries
from recbole_guesr.serving.model_file import ModelFile

if TYPE_CHECKING:
    from recbole_guesr.sequence.screening import Screen


class Cosines:
    """Similar items, for a scorer that has item vectors."""

    item_vectors: Tensor

    def similarities(self, queries: Queries) -> Tensor:
        """The cosine of each query's one item with every item. -> [n, items]."""
        items = torch.from_numpy(queries.items)
        return (self.item_vectors[items] / self._norms[items, None] @ self.item_vectors.T).div_(self._norms)

    @cached_property
    def _norms(self) -> Tensor:
        return self.item_vectors.norm(dim=1).clamp(min=1e-12)


class GUESRScorer(Cosines):
    def __init__(self, file: ModelFile) -> None:
        state = file.model
        # The first weights are overwritten, and drawing them must not move the caller's random stream.
        with torch.random.fork_rng(devices=[]):
            self.network = InterestNetwork(**state["arguments"]).eval()
        self.network.load_state_dict(state["network"], assign=True)
        self.inputs, self.user_vectors = state["items"], state["users"]
        self.item_vectors = cast(Tensor, file.reranker.vectors) if file.reranker else self.inputs
        self.max_length, self._reranker = state["max_length"], file.reranker
        sizes = len(self.user_vectors), len(self.inputs), *self.item_vectors.shape
        if sizes != (
            len(file.user_ids) + 1,
            file.n_with_rows + 1,
            len(file.item_ids) + 1,
            self.inputs.shape[1],
        ):
            raise ValueError("its vectors do not fit its ids")

    @torch.no_grad()
    def encode(self, queries: Queries) -> tuple[Tensor, Tensor]:
        """Each query's interests and user vector. -> [interests, n, d], [n, d]."""
        sequences, lengths = map(torch.from_numpy, queries.padded(self.max_length))
        inputs = self.inputs if sequences.max() < len(self.inputs) else self._all_inputs
        interests = self.network(inputs, sequences, lengths)
        return interests, self.user_vectors[torch.from_numpy(queries.users)]

    def scores(self, queries: Queries) -> Tensor:
        """-> [n, items]."""
        asking = to_queries(*self.encode(queries))
        if self._reranker:
            return torch.from_numpy(self._reranker.base_by_vectors(asking))
        return score_catalogue(asking, self.item_vectors)

    def screened(self, queries: Queries, rules: Filter, k: int) -> Lists:
        """The exact top k, without an exact score for every item."""
        return self._screen.best(to_queries(*self.encode(queries)), rules, k)

    @cached_property
    def _all_inputs(self) -> Tensor:
        """With the vectors that the evidence guessed for the items that have no row."""
        return torch.cat([self.inputs, self.item_vectors[len(self.inputs) :]])

    @cached_property
    def _screen(self) -> "Screen":
        from recbole_guesr.sequence.screening import Screen  # imports numba

        return Screen(self.item_vectors)
