"""A trainer that keeps each epoch's time and validation score."""

import math
from collections.abc import Callable
from logging import getLogger
from time import perf_counter
from typing import Any

import torch
from recbole.config import Config
from recbole.evaluator import Evaluator
from recbole.evaluator.collector import DataStruct
from recbole.trainer import Trainer
from torch import Tensor

from recbole_guesr import workers
from recbole_guesr.errors import UserError
from recbole_guesr.host.lookup import trainer_for
from recbole_guesr.models.registry import finishing
from recbole_guesr.training.distributed import DistributedTrainer
from recbole_guesr.training.state import Snapshot

_PROGRESS = ("cur_step", "best_valid_score", "best_valid_result", "epoch_seconds", "valid_curve")


class KeepingEvaluator(Evaluator):
    """RecBole's evaluator, over the rows of all workers, keeping its latest input for figures per user."""

    collected: DataStruct

    def evaluate(self, dataobject: DataStruct) -> dict[str, float]:
        for key in ("rec.topk", "rec.items", "rec.meanrank"):
            if key in dataobject:
                dataobject[key] = torch.cat(workers.from_all(dataobject[key]))
        self.collected = dataobject
        return super().evaluate(dataobject)


class TrainerDefaults(Trainer):
    """What a model's own trainer may override. It is mixed in behind that trainer."""

    saved_epoch: int | None = None

    def summary(self) -> dict[str, object]:
        """Facts about the run, for the "details" of its record."""
        return {}

    def state_dict(self) -> Snapshot:
        """What one epoch hands to the next, beside the weights and the optimiser."""
        return {}

    def load_state_dict(self, state: Snapshot) -> None:
        """Take back what `state_dict` gave."""


class RecordingTrainer(TrainerDefaults):
    """Mixed in ahead of a model's own trainer by `recording_trainer`."""

    def __init__(self, config: Config, model: Any) -> None:
        super().__init__(config, model)
        self.evaluator = KeepingEvaluator(config)
        self.epoch_seconds: list[float] = []
        self.finishing_seconds = 0.0
        self.valid_curve: list[dict[str, float]] = []
        self.after_epoch: Callable[[], None] = lambda: None
        """Called when an epoch, with its validation and its checkpoint, is finished."""
        self._epoch: int | None = None

    def state_dict(self) -> Snapshot:
        return super().state_dict() | {
            "next_epoch": len(self.epoch_seconds),
            "progress": {name: getattr(self, name) for name in _PROGRESS},
            "weights": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
        }

    def load_state_dict(self, state: Snapshot) -> None:
        for name in _PROGRESS:
            setattr(self, name, state["progress"][name])
        self.start_epoch = state["next_epoch"]
        self.model.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        super().load_state_dict(state)

    def fit(self, train_data: Any, *args: Any, **kwargs: Any) -> Any:
        if self.start_epoch >= self.epochs or self.cur_step > self.stopping_step:
            # A resumed run with no epoch left. RecBole would save its last weights over its best.
            self.eval_collector.data_collect(train_data)
            return self.best_valid_score, self.best_valid_result
        result = super().fit(train_data, *args, **kwargs)
        self.after_epoch()
        return result

    @property
    def best_epoch(self) -> int:
        """The epoch of the saved model, counted from 1. RecBole keeps the last of equal scores."""
        best = [point["epoch"] for point in self.valid_curve if point["score"] == self.best_valid_score]
        return int(best[-1]) if best else len(self.epoch_seconds)

    def _train_epoch(self, train_data: Any, epoch_idx: int, *args: Any, **kwargs: Any) -> Any:
        # Some of RecBole's trainers make several passes in one epoch.
        if epoch_idx != self._epoch:
            if self._epoch is not None:
                self.after_epoch()
            self._epoch = epoch_idx
            self.epoch_seconds.append(0.0)
        start = perf_counter()
        loss = super()._train_epoch(train_data, epoch_idx, *args, **kwargs)
        self.epoch_seconds[-1] += perf_counter() - start
        return loss

    def _valid_epoch(self, *args: Any, **kwargs: Any) -> tuple[float, dict[str, float]]:
        score, result = super()._valid_epoch(*args, **kwargs)
        epoch, seconds = len(self.epoch_seconds), self.epoch_seconds[-1]
        self.valid_curve.append({"epoch": epoch, "score": float(score)})
        getLogger().info("Epoch %d: %.1f s, validation %s %.4f", epoch, seconds, self.valid_metric, score)
        return score, result

    def _check_nan(self, loss: Tensor) -> None:
        if not math.isfinite(loss.item()):
            kept = f" The best model so far is {self.saved_model_file}." if self.valid_curve else ""
            epoch = len(self.epoch_seconds)
            raise UserError(f"The loss is not finite in epoch {epoch}. Try a lower learning_rate.{kept}")


def recording_trainer(config: Config, model: Any) -> RecordingTrainer:
    """The trainer that RecBole would choose for this model, recording."""
    chosen = trainer_for(config.model_class)
    if not issubclass(chosen, Trainer):
        raise UserError(f"{config['model']} does not train by epochs. Use RecBole's run_recbole for it.")
    mixins = (RecordingTrainer, DistributedTrainer) if workers.count() > 1 else (RecordingTrainer,)
    bases = mixins if chosen is Trainer else (*mixins, chosen, TrainerDefaults)
    return finishing(config.model_class, type(chosen.__name__, bases, {}))(config, model)
