"""Whether a data set is the one that a checkpoint was trained on. If not, its numbers mean other ids."""

import math
import warnings
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.evaluator import Collector, Evaluator
from recbole.trainer import Trainer
from recbole.utils import WandbLogger, calculate_valid_score

from recbole_guesr.errors import UserError
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.loaders.reading import data_files
from recbole_guesr.models.restored import Restored, seeded
from recbole_guesr.models.standalone import rows_digest
from recbole_guesr.ranking import largest
from recbole_guesr.serving.model_file import Checkpoint
from recbole_guesr.training.journal import SUFFIX, Journal
from recbole_guesr.training.resume import check_data

# The share by which a score may differ from the recorded one, where chance or a GPU has a hand in it.
_NOISE = 0.1


class OtherData(UserError):
    def __init__(self, path: Path, config: Config, sign: str) -> None:
        super().__init__(
            f"This {config['dataset']} is not the data that {path} was trained on: {sign}. Give the data as "
            "it was with --data_path, or train again."
        )


def check_by_hash(path: Path, config: Config, dataset: Dataset, recorded: str | None) -> bool:
    """False if neither the file nor a .resume file beside it has a hash."""
    journal = path.with_suffix(SUFFIX)
    if recorded and recorded != rows_digest(dataset):
        raise OtherData(path, config, "its rows or ids differ")
    if not recorded and journal.is_file():
        check_data(Journal(journal, {}, load_checkpoint(journal)["data"], False), config)
    return bool(recorded) or journal.is_file()


def check_by_score(path: Path, checkpoint: Checkpoint, model: Restored, loaders: Any) -> None:
    """Refuse data on which the model does not get its recorded validation score again.

    A few changed rows may leave the score as it was, so data that has been moved or written gets a warning.
    """
    recorded, config = checkpoint.get("best_valid_score", 0), model.config
    doubt = "it records no validation score"
    if loaders[1] and recorded and math.isfinite(recorded):
        found = _validation_score(model, loaders, config["seed"])
        if abs(found - recorded) < 1.5 * 10 ** -config["metric_decimal_place"]:
            if _is_untouched(path, checkpoint, config):
                return
            doubt = "its validation score is the same, but the data has been moved or written since"
        else:
            sign = f"its validation {config['valid_metric']} is {found:g}, and was {recorded:g}"
            chance = abs(found - _validation_score(model, loaders, config["seed"] + 1))
            is_inexact = chance or str(checkpoint["config"]["device"]) != "cpu"
            if not is_inexact or abs(found - recorded) > _NOISE * abs(recorded) + 3 * chance:
                raise OtherData(path, config, sign)
            doubt = f"{sign}, which chance or a GPU may explain"
    warnings.warn(
        f"{path} cannot prove that it was trained on this very {config['dataset']}: {doubt}. If rows were "
        "changed or reordered, lists may name the wrong items.",
        stacklevel=5,
    )


def _is_untouched(path: Path, checkpoint: Checkpoint, config: Config) -> bool:
    """Whether the data's files are where the run read them, and no newer than the checkpoint."""
    now, then = (Path(each["data_path"]).resolve() for each in (config, checkpoint["config"]))
    if config.table or now != then:
        return False
    return all(file.stat().st_mtime <= path.stat().st_mtime for file in data_files(config))


def _validation_score(model: Restored, loaders: Any, seed: int) -> float:
    validator = _Validator(model.config, model.model)
    validator.eval_collector.data_collect(loaders[0])
    with seeded(seed):
        result = validator.evaluate(loaders[1], load_best_model=False)
    return calculate_valid_score(result, model.config["valid_metric"].lower())


class _Validator(Trainer):
    """RecBole's evaluation, without the folders and the optimiser that a trainer makes."""

    def __init__(self, config: Config, model: Any) -> None:
        self.config, self.model, self.device = config, model, config["device"]
        self.test_batch_size, self.gpu_available, self.item_tensor = config["eval_batch_size"], False, None
        self.eval_collector, self.evaluator = Collector(config), Evaluator(config)
        # A file with no hash is from before ties went to the lower number, which moves a score like Pop's.
        self.eval_collector.top_k = largest
        self.wandblogger = WandbLogger(config)
