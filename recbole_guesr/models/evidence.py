"""The evidence ranker, over any model that ranks. docs/how-it-works/evidence.md explains it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import EvaluatorType
from torch import Tensor

from recbole_guesr.data.future import LIVE, RETURNING
from recbole_guesr.data.queries import Queries
from recbole_guesr.data.splits import VALID
from recbole_guesr.errors import UserError
from recbole_guesr.evidence.candidates import CANDIDATES, Candidates
from recbole_guesr.evidence.fitting import MOST_QUERIES
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.stored import ENTRY, Reranker
from recbole_guesr.host.contract import is_stock
from recbole_guesr.loaders.datasets import LIVE_ROW, PHASE, RowDataset, queries_in
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.ranking import Lists, Pairs, top_k
from recbole_guesr.settings.base import Auto, Settings, Statistics


class EvidenceSettings(Settings):
    """Any model that ranks has these settings once it is given `--variant=evidence`."""

    variant_folder = "Evidence"

    evidence: bool | Auto = "auto"
    """Whether a ranker weighs counts beside the model's score. `auto` is true, except under
    `protocol=recbole` or `ratings`, and for a subclass with a `full_sort_predict` of its own."""
    ids_only: bool = False
    """Whether the ranker does without titles, categories and the clock."""
    ignored_evidence: list[Literal["graph", "own", "trend", "text"]] | None = None
    """For an ablation, the kinds of evidence that get no weight, such as [graph]. The candidates stay."""

    @classmethod
    def derived(cls, statistics: Statistics, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"evidence": can_rerank(given)}


def can_rerank(config: Any) -> bool:
    """A subclass with scores of its own is ranked by those."""
    own_scores = config.model_class.full_sort_predict is not WithEvidence.full_sort_predict
    return not (own_scores or is_stock(config)) and config["eval_type"] == EvaluatorType.RANKING


class WithEvidence(AbstractRecommender):
    """Goes ahead of a model, whose own scores stand until its trainer has called `fit_ranker`.

    Attributes:
        reranker: the counts and their ranker, or None.
        valid_result: the validation metrics with the ranker, cross-fitted.
    """

    settings_class: ClassVar[Any] = EvidenceSettings
    passes_scores_on = True
    _remembered: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] | None = None

    def __init__(self, config: Config, dataset: RowDataset) -> None:
        if config["evidence"] is True and not can_rerank(config):
            raise UserError(
                "Evidence needs a ranking protocol other than recbole, and no full_sort_predict of your own."
            )
        super().__init__(config, dataset)
        self.split_rows = dataset.split_rows
        self.reranker: Reranker | None = None
        self.valid_result: dict[str, float] | None = None

    def count_evidence(self, dataset: RowDataset, ranker: Ranker) -> None:
        """Count the rows that the model was trained on, to be weighed by `ranker`."""
        self.reranker = Reranker.of(
            self.split_rows.rows.narrowed(dataset.parts < VALID),
            dataset.catalogue,
            ranker,
            candidates=dataset.known_items(listed=True),
            vectors=self.eval().item_vectors().cpu() if isinstance(self, PackedBase) else None,
            visits=self.split_rows.by_time,
            ids_only=dataset.config["ids_only"],
            exclude_seen=dataset.config["exclude_seen"],
        )

    def fit_ranker(self, trained: RowDataset, held_out: RowDataset) -> None:
        """Fit it on held-out queries, whose rows neither the model nor the counts have seen."""
        config = trained.config
        self.eval().count_evidence(trained, Ranker.plain())
        assert self.reranker
        loader = RankingDataLoader(config, held_out, None, kinds=(RETURNING, LIVE))

        def ask(places: np.ndarray) -> tuple[Queries, Candidates]:
            return loader.histories(places), self._candidates(loader.rows(places).to(config["device"]))

        self.reranker.fit(ask, loader.relevant.nonzero(), config["seed"], config["ignored_evidence"] or ())

    @contextmanager
    def remembering_candidates(self) -> Iterator[None]:
        """Within it, the queries that `fit_ranker` has met are validated without the model's scores."""
        self._remembered = {}
        try:
            yield
        finally:
            self._remembered = None

    def best_items(self, batch: Interaction, k: int, wanted: Pairs | None = None) -> Lists:
        """Each row's top k. They may hold catalogue items that have no row, numbered from `n_items` up.

        Given `wanted` pairs of a row and an item, a row that can hold none of them may get an empty list.
        """
        assert self.reranker
        queries, validates = self._queries(batch), _validates(batch)
        if k > CANDIDATES:
            return self.reranker.best(queries, self._base_scores(batch), k, validates)
        candidates = self._candidates(batch)
        if wanted:
            rows, items = (each.numpy() for each in wanted)
            is_found = (candidates.items[rows] == self.reranker.renumbered(items)[:, None]).any(axis=1)
            candidates.items[np.bincount(rows, is_found, len(queries)) == 0] = 0
        return top_k(self.reranker.ranked(queries, candidates, validates), k)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for every item. With evidence, an item that is no candidate has -inf."""
        if self.reranker is None:
            return super().full_sort_predict(interaction)
        scores = self.reranker.scores(
            self._queries(interaction), self._base_scores(interaction), _validates(interaction)
        )
        return scores[:, : self.n_items].contiguous().to(interaction[self.USER_ID].device)

    def predict(self, interaction: Interaction) -> Tensor:
        """Each row's score for its own item. With evidence that takes all items' scores. -> [n]."""
        if self.reranker is None:
            return super().predict(interaction)
        return self.full_sort_predict(interaction).gather(1, interaction[self.ITEM_ID][:, None]).flatten()

    def other_parameter(self) -> dict[str, Any]:
        stored = self.reranker and self.reranker.stored() | {"valid_result": self.valid_result}
        return super().other_parameter() | {ENTRY: stored}

    def load_other_parameter(self, para: dict[str, Any] | None) -> None:
        others = dict(para or {})
        stored = others.pop(ENTRY, None)
        self.reranker, self.valid_result = (
            stored and Reranker.from_stored(stored),
            stored and stored["valid_result"],
        )
        super().load_other_parameter(others)

    def _queries(self, batch: Interaction) -> Queries:
        """A sequential row that no loader of ours made has only its own items, which have just happened."""
        if PHASE in batch or not hasattr(self, "ITEM_SEQ"):
            return queries_in(batch, self.USER_ID, self.split_rows)
        sequences, lengths = batch[self.ITEM_SEQ].cpu().numpy(), batch[self.ITEM_SEQ_LEN].cpu().numpy()
        items = sequences[np.arange(sequences.shape[1]) < lengths[:, None]]
        return Queries(batch[self.USER_ID].cpu().numpy(), items, np.append(0, lengths.cumsum()))

    def _candidates(self, batch: Interaction) -> Candidates:
        assert self.reranker
        if self._remembered is None:
            return self.reranker.candidates(self._queries(batch), self._base_scores(batch))
        keys = list(zip(batch[self.USER_ID].tolist(), batch[LIVE_ROW].tolist(), strict=True))
        known = {key: self._remembered[key] for key in keys if key in self._remembered}
        if new := [row for row, key in enumerate(keys) if key not in known]:
            found = self.reranker.candidates(self._queries(batch[new]), self._base_scores(batch[new]))
            known |= {keys[row]: (found.items[at], found.network[at]) for at, row in enumerate(new)}
        if len(self._remembered) < MOST_QUERIES:
            self._remembered |= known
        return Candidates(*map(np.stack, zip(*map(known.get, keys), strict=True)))

    @torch.no_grad()
    def _base_scores(self, batch: Interaction) -> np.ndarray:
        """The model's own scores. -> [n, 1 + the catalogue's items]."""
        assert self.reranker
        if isinstance(self, PackedBase) and self.scores_by_queries:
            return self.reranker.base_by_vectors(self.queries(batch))
        reranker = self.reranker
        with self._alone():
            try:
                scores = self.full_sort_predict(batch)
            except NotImplementedError:
                scores = torch.cat([self._predict_all(batch[row : row + 1]) for row in range(len(batch))])
        return reranker.base_by_scores(scores.view(len(batch), -1))

    def _predict_all(self, row: Interaction) -> Tensor:
        pairs = row.repeat(self.n_items)
        pairs[self.ITEM_ID] = torch.arange(self.n_items, device=pairs[self.USER_ID].device)
        return self.predict(pairs)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """A model's scoring methods may call each other, so they must all find no ranker."""
        reranker, self.reranker = self.reranker, None
        try:
            yield
        finally:
            self.reranker = reranker


def _validates(batch: Interaction) -> bool:
    """The ranker was fitted on the validation queries, so each is scored by the fold that did not see it."""
    return PHASE in batch and bool(batch[PHASE][0] == VALID)
