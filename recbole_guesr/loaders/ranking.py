"""The evaluation loader of every ranking protocol, for general and sequential models alike."""

from collections.abc import Sequence

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader, FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from scipy.sparse import csr_matrix
from torch import Tensor

from recbole_guesr import workers
from recbole_guesr.data.future import LIVE, RETURNING, sample_live, visits_of
from recbole_guesr.data.queries import Queries, concatenated_ranges
from recbole_guesr.data.splits import PHASES
from recbole_guesr.errors import UserError
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.ranking import Pairs

SCORES_PER_BLOCK, GPU_SCORES_PER_BLOCK = 1 << 22, 1 << 27
MIN_QUERIES_PER_BLOCK = 32


class RankingDataLoader(FullSortEvalDataLoader):
    """Blocks of queries: under `future` one for each visit of the given `kinds`, and else for each user.

    Where there are more than `most` queries, it has a fixed sample of that many.

    Attributes:
        users: the user of each query, [queries].
        relevant: true for the items that a query should find, [queries, items].
    """

    def __init__(
        self,
        config: Config,
        dataset: RowDataset,
        sampler: None,
        shuffle: bool = False,
        kinds: Sequence[str] = (RETURNING,),
        most: int | None = None,
    ) -> None:
        self.uid_field, self.iid_field = dataset.uid_field, dataset.iid_field
        self._split, self._part = dataset.split_rows, PHASES.index(dataset.phase)
        if self._split.by_time:
            self.users, self._live_rows, self.relevant = self._visits(dataset, kinds)
        else:
            by_user = dataset.pairs(dataset.inter_feat)
            self.users = np.flatnonzero(np.diff(by_user.indptr))
            self._live_rows, self.relevant = np.zeros_like(self.users), by_user[self.users]
        if most and len(self.users) > most:
            kept = np.sort(np.random.default_rng(0).choice(len(self.users), most, replace=False))
            self.users, self._live_rows, self.relevant = (
                self.users[kept],
                self._live_rows[kept],
                self.relevant[kept],
            )
        self.queries = dataset.queries(self.users, self._live_rows)
        self.unknown = ~dataset.known_items()
        self._own_queries = np.array_split(np.arange(len(self.users)), workers.count())[workers.rank()]
        self.sample_size = len(self._own_queries)
        if 0 < len(self.users) < workers.count() and RETURNING in kinds:
            raise UserError(f"{len(self.users)} users are too few to evaluate on {workers.count()} workers.")
        AbstractDataLoader.__init__(self, config, dataset, sampler, shuffle=False)
        self.candidates = self._sample_candidates(config[f"{dataset.phase}_neg_sample_args"])

    @property
    def repeat_share(self) -> float:
        """The share of relevant items that are already in the user's input."""
        return self.relevant.multiply(self._seen()).nnz / max(self.relevant.nnz, 1)

    def histories(self, places: np.ndarray) -> Queries:
        """The whole input of the queries at these places."""
        return self._split.queries(self.users[places], self._part, self._live_rows[places])

    def rows(self, places: np.ndarray) -> Interaction:
        """What a model takes for the queries at these places."""
        return self.transform(self._dataset, self.queries[torch.from_numpy(places)])

    def collate_fn(self, index: list[int]) -> tuple[Interaction, Pairs | Tensor | None, Tensor, Tensor]:
        """RecBole's batch: the queries, an index of the scores to hide, and the relevant pairs."""
        places = self._own_queries[index]
        relevant = Queries(self.users, self.relevant.indices, self.relevant.indptr)[places]
        return self.rows(places), self._hidden(places), *_pairs(relevant)

    def _init_batch_size_and_step(self) -> None:
        scores = SCORES_PER_BLOCK if self.config["device"].type == "cpu" else GPU_SCORES_PER_BLOCK
        fitting = max(scores // self._dataset.item_num, MIN_QUERIES_PER_BLOCK)
        self.step = min(self.config["eval_batch_size"], fitting)
        self.set_batch_size(self.step)

    def _visits(self, dataset: RowDataset, kinds: Sequence[str]) -> tuple[np.ndarray, np.ndarray, csr_matrix]:
        rows, visits = self._split.rows, visits_of(self._split, self._part)
        visits[LIVE] = sample_live(visits[LIVE], rows.users, dataset.config["split_seed"])
        starts, stops = (np.concatenate(each) for each in zip(*(visits[kind] for kind in kinds), strict=True))
        live_rows = np.concatenate([visits[kind].starts * (kind == LIVE) for kind in kinds])
        pairs = (
            np.arange(len(starts)).repeat(stops - starts),
            rows.items[concatenated_ranges(starts, stops - starts)],
        )
        relevant = csr_matrix((np.ones(len(pairs[0]), bool), pairs), shape=(len(starts), dataset.item_num))
        return rows.users[starts], live_rows, relevant

    def _hidden(self, places: np.ndarray) -> Pairs | Tensor | None:
        if self.candidates is not None:
            return torch.from_numpy(~self.candidates[places].toarray())
        seen = _pairs(self.histories(places)) if self.config["exclude_seen"] else None
        if not self.unknown[1:].any():
            return seen
        hidden = torch.from_numpy(self.unknown).repeat(len(places), 1)
        return hidden if seen is None else hidden.index_put_(seen, torch.tensor(True))

    def _seen(self) -> csr_matrix:
        """[queries, items], true for the items of `inputs`."""
        items, offsets = self._dataset.histories()
        shape = self._dataset.user_num, self._dataset.item_num
        seen = csr_matrix((np.ones(len(items), bool), items, offsets), shape)[self.users]
        seen.sum_duplicates()
        return seen

    def _sample_candidates(self, mode: dict) -> csr_matrix | None:
        """Under uniN and popN, the relevant items and N negatives for each: the same for every model."""
        if mode["sample_num"] == "none" or not self.sample_size:
            return None
        seen = self._seen()
        barred = self.relevant + seen if self.config["exclude_seen"] else self.relevant
        pool, weights = np.arange(1, self._dataset.item_num), None
        if mode["distribution"] == "popularity":
            pool, counts = np.unique(self._dataset.pairs(self._dataset.inputs).indices, return_counts=True)
            weights = counts / counts.sum()
        random = np.random.default_rng([self.config["split_seed"], self._part])
        negatives = []
        for query in range(len(self.users)):
            own, wanted = barred[query].indices, mode["sample_num"] * self.relevant[query].nnz
            drawn = random.choice(pool, min(wanted + len(own), len(pool)), replace=False, p=weights)
            negatives.append(drawn[~np.isin(drawn, own)][:wanted])
        pairs = (
            np.arange(len(self.users)).repeat([len(items) for items in negatives]),
            np.concatenate(negatives),
        )
        candidates = self.relevant + csr_matrix((np.ones(len(pairs[0]), bool), pairs), shape=seen.shape)
        return candidates > seen if self.config["exclude_seen"] else candidates


def _pairs(queries: Queries) -> Pairs:
    return torch.from_numpy(queries.owners()), torch.from_numpy(queries.items)
