"""GUESR's trainer: RecBole's, with bucket refreshes and averaged weights."""

from collections.abc import Callable, Generator
from typing import Any

import torch
from recbole.config import Config
from torch import Tensor, nn, optim

from recbole_guesr.loaders.packed import PackedDataLoader
from recbole_guesr.models.guesr.steps import divided_steps
from recbole_guesr.models.packed_trainer import PackedTrainer
from recbole_guesr.sequence.averaging import WeightAverage
from recbole_guesr.sequence.muon import Muon
from recbole_guesr.sequence.precision import product_dtype


class GUESRTrainer(PackedTrainer):
    """Between epochs the model holds its averaged weights, so those are validated, saved and tested."""

    def __init__(self, config: Config, model: Any) -> None:
        super().__init__(config, model)
        self.average = WeightAverage(model.parameters(), config["average_share"])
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
        optimizer = self._muon() if self.config["muon"] else super()._build_optimizer(**kwargs)
        if isinstance(optimizer, optim.Adam | optim.AdamW):
            # One pass over the embedding tables in place of about ten.
            for group in optimizer.param_groups:
                group["fused"] = True
        return optimizer

    def _muon(self) -> Muon:
        layers = (each for each in self.model.network.modules() if isinstance(each, nn.Linear))
        size = self.model.settings.hidden_size
        return Muon(
            self.model.parameters(),
            [each.weight for each in layers if each.weight.requires_grad and size in each.weight.shape],
            size=size,
            dtype=product_dtype(self.config["precision"], self.device),
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
        )

    @property
    def steps_divide(self) -> bool:
        """Whether `divided_steps` trains the model, and exchanges the workers' gradients itself."""
        if type(self.optimizer) not in (optim.AdamW, Muon) or self.clip_grad_norm:
            return False
        group = self.optimizer.param_groups[0]
        moves_all = set(group["params"]) == set(self.model.parameters())
        return moves_all and not group["amsgrad"] and self.model.steps_divide

    def _train_epoch(self, train_data: PackedDataLoader, epoch_idx: int, *args: Any, **kwargs: Any) -> Any:
        self.model.refresh_buckets()
        with self.average.training():
            loss = super()._train_epoch(train_data, epoch_idx, *args, **kwargs)
            self.optimizer.zero_grad()  # may free as much memory as the weights take
        return loss

    def _steps(
        self, train_data: PackedDataLoader, loss_func: Callable[..., Any]
    ) -> Generator[Tensor, None, None]:
        if self.steps_divide and loss_func == self.model.calculate_loss:
            yield from divided_steps(self.model, train_data, self.optimizer, self.average)
            return
        for loss in super()._steps(train_data, loss_func):
            self.average.update()
            yield loss
