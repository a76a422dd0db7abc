"""Train a final model on every row, once a run has chosen the number of epochs."""

from typing import Any

from recbole.config import Config

from recbole_guesr.data.splits import TEST, UNUSED, VALID
from recbole_guesr.errors import UserError
from recbole_guesr.host.contract import follows_protocols
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.models.standalone import KeepsRows
from recbole_guesr.training.trainer import recording_trainer


def check_refit(config: Config) -> None:
    """Refitting needs the raw rows, which RecBole's own dataset classes do not keep."""
    ready_split = config["benchmark_filename"] and issubclass(config.model_class, KeepsRows)
    if ready_split or not follows_protocols(config.model_class):
        where = " with benchmark_filename" if ready_split else ""
        raise UserError(f"{config['model']} cannot be refitted{where}. Leave out --refit.")


def refit_model(config: Config, test: RowDataset, epochs: int, checkpoint: str) -> dict[str, int]:
    """Replace `checkpoint` with a model trained afresh. Until that is whole, the tested model stays."""
    known = test.trained_on(test.parts < (TEST if config["take_in_validation"] else VALID))
    trainer: Any = recording_trainer(config, config.model_class(config, known).to(config["device"]))
    trainer.tensorboard.close()
    trainer.saved_model_file = checkpoint
    if config["evidence"] is True:
        trainer.load_best()
        # Habits drift, so the ranker learns from the latest period that the model has not seen. A run that
        # was killed just after its refit finds a model that has seen them all.
        if config["protocol"] == "future" and trainer.model.reranker.counts.rows.sum() == len(test.inputs):
            trainer.fit_ranker(known, test)
    trainer.train_again(test, UNUSED, epochs)
    trainer._save_checkpoint(epochs - 1, verbose=False)
    return {"epochs": epochs, "rows": len(test.rows)}
