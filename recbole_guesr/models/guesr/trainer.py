"""GUESR's trainer: RecBole's, with bucket refreshes and averaged weights."""

from typing import Any

import torch
from recbole.config import Config
from torch import optim

from recbole_guesr.loaders.packed import PackedDataLoader
from recbole_guesr.models.packed_trainer import PackedTrainer
from recbole_guesr.sequence.averaging import WeightAverage


class GUESRTrainer(PackedTrainer):
    """Between epochs the model holds its averaged weights, so those are validated, saved and tested."""

    def __init__(self, config: Config, model: Any) -> None:
        super().__init__(config, model)
        self.average = WeightAverage(model.parameters(), config["average_share"])
        self.optimizer.register_step_post_hook(lambda *_: self.average.update())
        # glibc holds on to twice the largest block that it has freed, up to this size. With less, each
        # step would hand its gradients' pages back to the system and fault them in again.
        torch.empty(31 << 20, dtype=torch.uint8)

    def summary(self) -> dict[str, object]:
        """The buckets of the last epoch."""
        buckets = self.model.buckets
        if buckets is None:
            return {}
        moved = {"share_of_items_moved": round(buckets.moved_share, 4)} if buckets.from_attribute else {}
        return {"buckets": buckets.count, **moved}

    def state_dict(self) -> dict[str, Any]:
        """What one epoch hands to the next, beside the weights and the optimiser."""
        return {"average": (self.average.steps, self.average.stored)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.average.steps, stored = state["average"]
        self.average.stored = [weights.to(self.device) for weights in stored]

    def _build_optimizer(self, **kwargs: Any) -> optim.Optimizer:
        optimizer = super()._build_optimizer(**kwargs)
        if isinstance(optimizer, optim.Adam | optim.AdamW):
            # One pass over the embedding tables in place of about ten.
            for group in optimizer.param_groups:
                group["fused"] = True
        return optimizer

    def _train_epoch(self, train_data: PackedDataLoader, epoch_idx: int, *args: Any, **kwargs: Any) -> Any:
        self.model.refresh_buckets()
        with self.average.training():
            loss = super()._train_epoch(train_data, epoch_idx, *args, **kwargs)
            self.optimizer.zero_grad()  # frees as much memory as the weights take
        return loss
