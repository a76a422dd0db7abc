"""What follows the last epoch, under any trainer: the evidence ranker, and taking in the validation rows."""

from copy import deepcopy
from logging import getLogger
from time import perf_counter
from typing import Any

from recbole.data import utils as data_utils
from recbole.trainer import Trainer
from recbole.utils import calculate_valid_score, init_seed

from recbole_guesr import workers
from recbole_guesr.data.splits import TRAIN, VALID
from recbole_guesr.host.checkpoints import load_checkpoint
from recbole_guesr.host.contract import ranks_all
from recbole_guesr.loaders.datasets import RowDataset
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.memory import return_freed_memory
from recbole_guesr.serving.model_file import SECTION

MOST_CHOOSING_QUERIES = 12_000


class FinishingTrainer(Trainer):
    """Mixed in ahead of a model's own trainer."""

    model: Any
    optimizer: Any
    last_trained_part = TRAIN
    saved_epoch: int | None = None
    """The checkpoint's epoch, from 0, once `fit` has left `model` just as the checkpoint holds it."""

    def fit(
        self,
        train_data: Any,
        valid_data: Any = None,
        verbose: bool = True,
        saved: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Afterwards `model` and the checkpoint hold what is to be tested, which may be another object."""
        uses_evidence = self.config["evidence"] is True
        if uses_evidence:
            self.model.reranker = None  # epochs are chosen on the model's own scores
        choosing = _sample_of(valid_data) if uses_evidence else valid_data
        score, result = super().fit(train_data, choosing, verbose, saved, *args, **kwargs)
        if valid_data is None or not (uses_evidence or self.config["take_in_validation"]):
            return score, result
        self._release(train_data)
        epochs = self.load_best() if saved else len(self.train_loss_dict)
        start = perf_counter()
        # A resumed run may find a model with its ranker, and one that has taken in the validation rows.
        if uses_evidence and self.model.reranker is None:
            with self.model.remembering_candidates():
                self.fit_ranker(train_data.dataset, valid_data.dataset)
                result_now = self.evaluate(valid_data, load_best_model=False)
            self.model.valid_result = result_now and {name: float(each) for name, each in result_now.items()}
        if uses_evidence and self.model.valid_result:
            result = self.best_valid_result = self.model.valid_result
            score = calculate_valid_score(result, self.valid_metric)
        if self.config["take_in_validation"]:
            self.train_again(valid_data.dataset, VALID, epochs)
        self.finishing_seconds = perf_counter() - start
        if saved:
            self.saved_epoch = epochs - 1
            self._save_checkpoint(self.saved_epoch, verbose=False)
        return score, result

    def fit_ranker(self, trained: RowDataset, held_out: RowDataset) -> None:
        """Give the model, on every worker, the same ranker."""
        getLogger().info("Fitting the evidence ranker on %s held-out rows", f"{len(held_out):,}")
        self.model.fit_ranker(trained, held_out)
        self.model.reranker.ranker = workers.from_first(self.model.reranker.ranker)

    def load_best(self) -> int:
        """Put the checkpoint's model in `model`, on every worker. Returns its number of epochs."""
        best = workers.from_first(
            None if workers.rank() else load_checkpoint(self.saved_model_file, mapped=True)
        )
        assert best is not None
        self.model.load_state_dict(best["state_dict"])
        others = {key: value for key, value in (best["other_parameter"] or {}).items() if key != SECTION}
        self.model.load_other_parameter(deepcopy(others))  # so that nothing keeps the file open
        return best["epoch"] + 1

    def train_again(self, split: RowDataset, last_part: int, epochs: int) -> None:
        """Replace `model` with one trained afresh up to `last_part`, with the same ranker and new counts."""
        config, earlier, dataset = self.config, self.model, split.trained_on(split.parts <= last_part)
        self.last_trained_part = last_part
        getLogger().info("Training again on %s rows, for %d epochs", f"{len(dataset.inputs):,}", epochs)
        init_seed(config["seed"], config["reproducibility"])
        sampler, *_ = data_utils.create_samplers(config, dataset, [dataset] * 3)
        loader = data_utils.get_dataloader(config, "train")(
            config, dataset, sampler, shuffle=config["shuffle"]
        )
        trainer = type(self)(config, config.model_class(config, dataset).to(config["device"]))
        trainer.epochs = epochs
        try:
            trainer.fit(loader, None, verbose=False, saved=False, show_progress=config["show_progress"])
        finally:
            trainer.tensorboard.close()
        self.model, self.optimizer = trainer.model.eval(), trainer.optimizer
        self.model.finished = getattr(earlier, "finished", True)
        self._release(loader)
        if config["evidence"] is True and earlier.reranker:
            self.model.count_evidence(dataset, earlier.reranker.ranker)
            self.model.valid_result = earlier.valid_result

    def _release(self, train_data: Any) -> None:
        """Make room for what follows the last epoch. The optimiser's moments are twice the weights' size."""
        from recbole_guesr.loaders.packed import PackedDataLoader  # imports numba

        self.optimizer.state.clear()
        if isinstance(train_data, PackedDataLoader):
            train_data.release()
        return_freed_memory()

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        self.config.last_trained_part = max(self.last_trained_part, before := self.config.last_trained_part)
        try:
            super()._save_checkpoint(*args, **kwargs)
        finally:
            self.config.last_trained_part = before

    def _full_sort_batch_eval(self, batched_data: Any) -> Any:
        if self.config["evidence"] is not True or self.model.reranker is None:
            return super()._full_sort_batch_eval(batched_data)
        if not (self.eval_collector.takes_lists and ranks_all(self.config)):
            return Trainer._full_sort_batch_eval(self, batched_data)
        interaction, _, *relevant = batched_data
        wanted = relevant if self.eval_collector.takes_hits else None
        lists = self.model.best_items(interaction.to(self.device), max(self.config["topk"]), wanted)
        return interaction, lists, *relevant


def _sample_of(valid_data: Any) -> Any:
    """The queries that choose the epoch. All of them are scored once the ranker has been fitted."""
    if not isinstance(valid_data, RankingDataLoader):
        return valid_data
    return RankingDataLoader(valid_data.config, valid_data.dataset, None, most=MOST_CHOOSING_QUERIES)
