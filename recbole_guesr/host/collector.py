"""What the metrics are computed from, gathered block by block."""

from collections import Counter
from typing import Any

import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.evaluator import collector
from torch import Tensor
from torch.nn.functional import pad

from recbole_guesr.host.contract import is_stock
from recbole_guesr.ranking import Lists, hit_table, top_k

USERS = "data.user_ids"
HITS, ITEMS, RANKS, SCORES = "rec.topk", "rec.items", "rec.meanrank", "rec.score"


class Collector(collector.Collector):
    """RecBole's collector, with each row's user, and with lists that hold candidates only.

    RecBole fills a list with hidden items when too few others remain, and fails if k exceeds the items.
    Here such a place holds item 0, and is no hit. Under `protocol=recbole` the lists are RecBole's.
    """

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.top_k = top_k
        # Growing buffers: small tensors kept between large blocks of scores fragment the heap by gigabytes.
        self._tables = {}
        for key in (HITS, ITEMS):
            if self.register.need(key) and not is_stock(config):
                self._tables[key] = bytearray()
                setattr(self.register, key, False)

    @property
    def takes_lists(self) -> bool:
        """Whether each query's best items are enough, in place of every item's score."""
        return not any(map(self.register.need, (HITS, ITEMS, RANKS, SCORES)))

    @property
    def takes_hits(self) -> bool:
        """Whether it is enough to know where the relevant items stand in the lists."""
        return self.takes_lists and ITEMS not in self._tables

    def data_collect(self, train_data: Any) -> None:
        super().data_collect(train_data)
        if self.register.need("data.count_items") and not is_stock(self.config):
            # RecBole counts targets, and a sequential model has none for a user's first row.
            items = train_data.dataset.inputs[self.config["ITEM_ID_FIELD"]]
            self.data_struct.set("data.count_items", Counter(items.tolist()))
        if self.register.need("data.num_items") and not is_stock(self.config):
            # Lists may hold items that have no row, and every model is measured against the same catalogue.
            self.data_struct.set("data.num_items", len(train_data.dataset.known_items(listed=True)))

    def eval_batch_collect(
        self, scores_tensor: Tensor | Lists, interaction: Interaction, positive_u: Tensor, positive_i: Tensor
    ) -> None:
        scores = scores_tensor
        if self._tables:
            self._collect_lists(self.top_k(scores, max(self.topk)), positive_u, positive_i)
        if self.register.need(RANKS) and isinstance(scores, Tensor) and not is_stock(self.config):
            scores = _with_hidden_targets_last(scores, positive_u, positive_i)
        if self.register.need(USERS):
            self.data_struct.update_tensor(USERS, interaction[self.config["USER_ID_FIELD"]])
        super().eval_batch_collect(scores, interaction, positive_u, positive_i)

    def get_data_struct(self) -> collector.DataStruct:
        """RecBole's own fails on the entries that are not tensors, such as the number of items."""
        collected = collector.DataStruct()
        for key, value in list(self.data_struct._data_dict.items()):
            collected[key] = value.cpu() if isinstance(value, Tensor) else value
            if key in (HITS, ITEMS, RANKS, SCORES, USERS, "data.label"):
                del self.data_struct[key]
        if RANKS in collected and not is_stock(self.config):
            # GAUC multiplies these counts, which float32 cannot hold for a large catalogue.
            collected[RANKS] = collected[RANKS].double()
        for key, table in self._tables.items():
            width = max(self.topk) + 1 if key == HITS else max(self.topk)
            values = torch.frombuffer(table, dtype=torch.int32).view(-1, width)
            collected[key] = values if key == HITS else values.long()
        self._tables = {key: bytearray() for key in self._tables}
        return collected

    def _collect_lists(self, lists: Lists, rows: Tensor, items: Tensor) -> None:
        k = max(self.topk)
        if HITS in self._tables:
            self._tables[HITS] += hit_table(lists, rows, items, k).cpu().numpy().tobytes()
        if ITEMS in self._tables:
            listed = lists.items.where(lists.scores > -torch.inf, 0)
            self._tables[ITEMS] += pad(listed, (0, k - listed.shape[1])).int().cpu().numpy().tobytes()


def _with_hidden_targets_last(scores: Tensor, rows: Tensor, items: Tensor) -> Tensor:
    """A hidden relevant item is a miss, so GAUC ranks it just below every candidate. [B, items]."""
    scores = scores.clone()
    scores[rows, items] = scores[rows, items].clamp(min=torch.finfo(scores.dtype).min)
    return scores
