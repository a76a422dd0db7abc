"""A user's own class, built again from the rows and weights in a model file."""

from typing import Any

import numpy as np
import torch
from recbole.data import utils as data_utils
from recbole.data.interaction import Interaction
from recbole.utils import ModelType
from torch import Tensor

from recbole_guesr.conversion.source import Table
from recbole_guesr.data.interactions import Data
from recbole_guesr.data.queries import Queries
from recbole_guesr.errors import UserError
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.host.config import build_config
from recbole_guesr.models.packed import PackedBase
from recbole_guesr.models.registry import register

# The file's rows are read and filtered already, and they are scored on the CPU.
_NOT_RESTORED = (
    *("val_interval", "user_inter_num_interval", "item_inter_num_interval", "rm_dup_inter", "load_col"),
    *("benchmark_filename", "eval_args", "protocol", "metrics", "valid_metric", "data_path", "local_rank"),
    "train_neg_sample_args",
    "valid_from",
    "test_from",
    "fold",
)


class Restored:
    """`trained` says which rows of `data`, by user and then time, the model was trained on."""

    def __init__(
        self,
        model_class: type,
        settings: dict[str, Any],
        weights: dict[str, Tensor],
        other: dict[str, Any],
        data: Data,
        trained: np.ndarray,
    ) -> None:
        register()
        given = {key: value for key, value in settings.items() if key not in _NOT_RESTORED}
        given |= {"model": model_class, "dataset": Table(settings["dataset"], data, {}), "use_gpu": False}
        # The rows keep their order, and serving adds the evidence.
        given |= {"protocol": "loo", "evidence": False}
        config = build_config(given | {"attribute_field": settings["attribute_field"] and "auto"})
        dataset = data_utils.create_dataset(config).build()[0].trained_on(trained)
        numbered = dataset.interactions.user_ids, dataset.catalogue.ids[: dataset.item_num - 1]
        if numbered != (data.interactions.user_ids, data.catalogue.ids[: dataset.item_num - 1]):
            raise UserError("This file numbers its ids as RecBole does. Open it with load_data_and_model.")
        with torch.random.fork_rng(devices=[]):
            self.model = config.model_class(config, dataset)
        try:
            self.model.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(f"The file's weights do not fit {model_class.__name__}: {error}") from error
        self.model.load_other_parameter(other)
        self.model.eval()
        self.max_length = config["MAX_ITEM_LIST_LENGTH"] or 1

    @torch.no_grad()
    def scores(self, queries: Queries, reranker: Reranker | None) -> Tensor:
        """The model's own scores, as its `reranker` takes them where it has one. -> [n, items]."""
        users, sequences, lengths = map(torch.from_numpy, (queries.users, *queries.padded(self.max_length)))
        model, batch = self.model, {self.model.USER_ID: users}
        if model.type == ModelType.SEQUENTIAL:
            padded = torch.nn.functional.pad(sequences, (0, self.max_length - sequences.shape[1]))
            batch |= {model.ITEM_SEQ: padded, model.ITEM_SEQ_LEN: lengths}
        elif not users.all():
            raise UserError(f"{type(model).__name__} scores known users only, and no new history.")
        if reranker and isinstance(model, PackedBase) and model.scores_by_queries:
            return torch.from_numpy(reranker.base_by_vectors(model.queries(Interaction(batch))))
        scores = model.full_sort_predict(Interaction(batch)).view(len(users), -1)
        return torch.from_numpy(reranker.base_by_scores(scores)) if reranker else scores

    def item_vectors(self) -> Tensor:
        if not isinstance(self.model, PackedBase):
            raise UserError(f"{type(self.model).__name__} has no item vectors.")
        return self.model.item_vectors()
