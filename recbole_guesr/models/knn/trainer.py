"""The trainer of the user-KNN models: its one epoch partitions the users."""

from typing import Any

import numpy as np

from recbole_guesr.data.splits import TEST
from recbole_guesr.loaders.datasets import take
from recbole_guesr.models.weightless import WeightlessTrainer
from recbole_guesr.neighbours.chromosome import pair_share

PROGRESS_LINES = 10


class PartitionTrainer(WeightlessTrainer):
    def fit(
        self, train_data: Any, valid_data: Any = None, verbose: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        """The saved model knows the validation rows too, as it does in the test. The search never does."""
        if valid_data:
            dataset = train_data.dataset
            self.model.observe(take(dataset.rows, np.flatnonzero(dataset.parts < TEST)))
        result = super().fit(train_data, valid_data, verbose, *args, **kwargs)
        if verbose:
            self.logger.info(self.summary())
        return result

    def evaluate(self, eval_data: Any, *args: Any, **kwargs: Any) -> Any:
        """Evaluate from the rows that this phase may see."""
        if not eval_data:
            return None
        with self.model.seeing_only(eval_data.dataset.inputs):
            return super().evaluate(eval_data, *args, **kwargs)

    def summary(self) -> dict[str, object]:
        labels = self.model.labels.cpu().numpy()
        sizes = np.bincount(labels[labels >= 0])
        return {"cluster_sizes": sizes.tolist(), "share_of_user_pairs_compared": round(pair_share(sizes), 4)}

    def _train_epoch(self, *_args: Any, **_kwargs: Any) -> float:
        self._mention_crowded_items()
        self.model.fit_partition(self._show_generation)
        history = self.model.search_history
        if len(history) and len(history) <= self.config["generations"]:
            self.logger.info("Converged in generation %d: best fitness %.4f", len(history) - 1, history[-1])
        return 0.0

    def _mention_crowded_items(self) -> None:
        limit = self.model.settings.max_raters
        if limit and (count := (np.bincount(self.model.training_matrix.indices) > limit).sum()):
            self.logger.info(
                "Items with more than max_raters=%d users: %d. Each leads to that many neighbours only; "
                "--max_raters=None is exact, but slower.", limit, count,
            )  # fmt: skip

    def _show_generation(self, generation: int, best: float) -> None:
        total = self.config["generations"]
        if generation % max(total // PROGRESS_LINES, 1) == 0 or generation == total:
            self.logger.info("Generation %d of %d: best fitness %.4f", generation, total, best)
