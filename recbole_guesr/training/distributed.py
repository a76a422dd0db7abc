"""Train GUESR on several workers, with `torchrun`."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.models.guesr.model import GUESR


def check_distributable(config: Config) -> None:
    if not issubclass(config.model_class, GUESR):
        raise UserError(f"Only GUESR trains under torchrun. Run {config['model']} as one process.")
    if "labeled" in config["eval_args"]["mode"].values():
        raise UserError("Only ranking metrics are measured under torchrun, so mode cannot be labeled.")


class DistributedTrainer(Trainer):
    """Mixed in ahead of GUESR's trainer. The loaders give each worker its own part of the data."""

    @cached_property
    def _shared_loss(self) -> DistributedDataParallel:
        """Exchanges whole gradients, where the steps do not exchange their own rows."""
        # A variant may leave a part out, and the buffers, which hold the graph, never change.
        return DistributedDataParallel(
            _Loss(self.model), find_unused_parameters=True, broadcast_buffers=False
        )

    def _train_epoch(self, train_data: Any, epoch_idx: int, show_progress: bool = False) -> Any:
        # Dropout then differs between workers, and a resumed run needs no worker's random state.
        entropy = np.random.SeedSequence([self.config["seed"], epoch_idx, workers.rank()])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        if epoch_idx == 0:
            for weights in self.model.parameters():
                torch.distributed.broadcast(weights.detach(), src=0)
        loss_func = None if self.steps_divide else self._shared_loss
        return super()._train_epoch(train_data, epoch_idx, loss_func, show_progress)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        if workers.rank() == 0:
            super()._save_checkpoint(*args, **kwargs)

    def evaluate(self, eval_data: Any, load_best_model: bool = True, show_progress: bool = False) -> Any:
        """Workers need share no disk: the best weights come from the one that saved them."""
        if load_best_model:
            self.load_best()
        return super().evaluate(eval_data, load_best_model=False, show_progress=show_progress)


class _Loss(nn.Module):
    """DistributedDataParallel watches `forward`, and RecBole calls `calculate_loss`."""

    def __init__(self, model: GUESR) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Interaction) -> Tensor:
        return self.model.calculate_loss(batch)
