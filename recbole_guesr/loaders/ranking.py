"""The evaluation loader of every ranking protocol, for general and sequential models alike."""

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader, FullSortEvalDataLoader
from recbole.data.interaction import Interaction
from scipy.sparse import csr_matrix
from torch import Tensor

from recbole_guesr import workers
from recbole_guesr.data.splits import PHASES
from recbole_guesr.errors import UserError
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.ranking import Pairs
from recbole_guesr.sequence.packing import concatenated_ranges

SCORES_PER_BLOCK = 1 << 22
MIN_QUERIES_PER_BLOCK = 32


class RankingDataLoader(FullSortEvalDataLoader):
    """Blocks of queries, one for each user with held-out rows; all of those rows are relevant."""

    def __init__(self, config: Config, dataset: RowDataset, sampler: None, shuffle: bool = False) -> None:
        self.uid_field, self.iid_field = dataset.uid_field, dataset.iid_field
        self.seen = dataset.pairs(dataset.inputs)
        self.relevant = dataset.pairs(dataset.inter_feat)
        self.users = np.flatnonzero(np.diff(self.relevant.indptr))
        self.queries = dataset.queries(self.users)
        if 0 < len(self.users) < workers.count():
            raise UserError(f"{len(self.users)} users are too few to evaluate on {workers.count()} workers.")
        self._own_queries = np.array_split(np.arange(len(self.users)), workers.count())[workers.rank()]
        self.sample_size = len(self._own_queries)
        AbstractDataLoader.__init__(self, config, dataset, sampler, shuffle=False)
        self.candidates = self._sample_candidates(config[f"{dataset.phase}_neg_sample_args"])

    @property
    def repeat_share(self) -> float:
        """The share of relevant items that are already in the user's input."""
        return self.relevant.multiply(self.seen).nnz / max(self.relevant.nnz, 1)

    def collate_fn(self, index: list[int]) -> tuple[Interaction, Pairs | Tensor | None, Tensor, Tensor]:
        """RecBole's batch: the queries, an index of the scores to hide, and the relevant pairs."""
        own = self._own_queries[index]
        users = self.users[own]
        queries = self.transform(self._dataset, self.queries[torch.from_numpy(own)])
        return queries, self._hidden(users), *_pairs(self.relevant, users)

    def _init_batch_size_and_step(self) -> None:
        fitting = max(SCORES_PER_BLOCK // self._dataset.item_num, MIN_QUERIES_PER_BLOCK)
        self.step = min(self.config["eval_batch_size"], fitting)
        self.set_batch_size(self.step)

    def _hidden(self, users: np.ndarray) -> Pairs | Tensor | None:
        if self.candidates is not None:
            return torch.from_numpy(~self.candidates[users].toarray())
        return _pairs(self.seen, users) if self.config["exclude_seen"] else None

    def _sample_candidates(self, mode: dict) -> csr_matrix | None:
        """Under uniN and popN, the relevant items and N negatives for each: the same for every model."""
        if mode["sample_num"] == "none" or not self.sample_size:
            return None
        barred = self.relevant + self.seen if self.config["exclude_seen"] else self.relevant
        pool, weights = np.arange(1, self._dataset.item_num), None
        if mode["distribution"] == "popularity":
            pool, counts = np.unique(self.seen.indices, return_counts=True)
            weights = counts / counts.sum()
        random = np.random.default_rng([self.config["split_seed"], PHASES.index(self._dataset.phase)])
        negatives = []
        for user in self.users:
            own, wanted = barred[user].indices, mode["sample_num"] * self.relevant[user].nnz
            drawn = random.choice(pool, min(wanted + len(own), len(pool)), replace=False, p=weights)
            negatives.append(drawn[~np.isin(drawn, own)][:wanted])
        pairs = self.users.repeat([len(items) for items in negatives]), np.concatenate(negatives)
        candidates = self.relevant + csr_matrix((np.ones(len(pairs[0]), bool), pairs), shape=self.seen.shape)
        return candidates > self.seen if self.config["exclude_seen"] else candidates


def _pairs(matrix: csr_matrix, users: np.ndarray) -> Pairs:
    """`matrix[users].nonzero()`, without scipy's overhead."""
    counts = matrix.indptr[users + 1] - matrix.indptr[users]
    columns = matrix.indices[concatenated_ranges(matrix.indptr[users], counts)]
    return torch.from_numpy(np.arange(len(users)).repeat(counts)), torch.from_numpy(columns).long()
