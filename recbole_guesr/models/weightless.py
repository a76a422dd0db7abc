"""The trainer of a model that has no weights."""

from typing import Any

import torch
from recbole.trainer import TraditionalTrainer


class WeightlessTrainer(TraditionalTrainer):
    def _train_epoch(self, *_args: Any, **_kwargs: Any) -> float:
        return 0.0

    def _build_optimizer(self, **_kwargs: Any) -> torch.optim.Optimizer:
        """RecBole's checkpoints hold an optimiser all the same."""
        return torch.optim.SGD([{"params": []}])
