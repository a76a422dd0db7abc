"""A trainer that keeps each epoch's time and validation score."""

import math
from logging import getLogger
from time import perf_counter
from typing import Any

from recbole.config import Config
from recbole.evaluator import Evaluator
from recbole.evaluator.collector import DataStruct
from recbole.trainer import Trainer
from recbole.utils import utils
from torch import Tensor

from recbole_guesr.errors import UserError


class KeepingEvaluator(Evaluator):
    """RecBole's evaluator, keeping its latest input for figures per user."""

    collected: DataStruct

    def evaluate(self, dataobject: DataStruct) -> dict[str, float]:
        self.collected = dataobject
        return super().evaluate(dataobject)


class RecordingTrainer(Trainer):
    """Mixed in ahead of a model's own trainer by `recording_trainer`."""

    def __init__(self, config: Config, model: Any) -> None:
        super().__init__(config, model)
        self.evaluator = KeepingEvaluator(config)
        self.epoch_seconds: list[float] = []
        self.valid_curve: list[dict[str, float]] = []

    @property
    def best_epoch(self) -> int:
        """The epoch of the saved model, counted from 1. RecBole keeps the last of equal scores."""
        best = [point["epoch"] for point in self.valid_curve if point["score"] == self.best_valid_score]
        return int(best[-1]) if best else len(self.epoch_seconds)

    def _train_epoch(self, *args: Any, **kwargs: Any) -> Any:
        start = perf_counter()
        loss = super()._train_epoch(*args, **kwargs)
        self.epoch_seconds.append(perf_counter() - start)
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
            epoch = len(self.epoch_seconds) + 1
            raise UserError(f"The loss is not finite in epoch {epoch}. Try a lower learning_rate.{kept}")


def recording_trainer(config: Config, model: Any) -> RecordingTrainer:
    """The trainer that RecBole would choose for this model, recording."""
    chosen = utils.get_trainer(config["MODEL_TYPE"], config["model"])
    if not issubclass(chosen, Trainer):
        raise UserError(f"{config['model']} does not train by epochs. Use RecBole's run_recbole for it.")
    bases = (RecordingTrainer,) if chosen is Trainer else (RecordingTrainer, chosen)
    return type(chosen.__name__, bases, {})(config, model)
