"""The figures beside a test result: the other kinds of query, and rules that anyone could write."""

from typing import Any

import numpy as np

from recbole_guesr import workers
from recbole_guesr.data.future import LIVE, NEW
from recbole_guesr.data.splits import TEST, VALID
from recbole_guesr.loaders.ranking import RankingDataLoader
from recbole_guesr.ranking import Filter

Results = dict[str, dict[str, float]]
MOST_QUICK_SCORES = 50_000_000  # queries times items


def measure_beside(trainer: Any, test_data: Any) -> dict[str, Results]:
    """The record's "kinds" under `future`, and its "baselines" on a user's own table or where they are quick.

    `trainer` has tested its model, which stays in place with what the test collected.
    """
    config = trainer.config
    if not (isinstance(test_data, RankingDataLoader) and test_data):
        return {}
    has_baselines = config.own_table or np.prod(test_data.relevant.shape) <= MOST_QUICK_SCORES
    if not has_baselines and config["protocol"] != "future":
        return {}
    from recbole_guesr.models.baselines.counting import OwnItems, RecentPop  # imports numba

    dataset = test_data.dataset
    known = dataset.trained_on(dataset.parts < (TEST if config["take_in_validation"] else VALID))
    rules = {rule.__name__: rule(config, known) for rule in (RecentPop, OwnItems)}
    collected = trainer.evaluator.collected
    found: dict[str, Results] = {}
    if config["protocol"] == "future":
        loaders = {kind: RankingDataLoader(config, dataset, None, kinds=[kind]) for kind in (LIVE, NEW)}
        found["kinds"] = {}
        if len(loaders[LIVE].users) >= workers.count():
            found["kinds"][LIVE] = trainer.evaluate(loaders[LIVE], load_best_model=False)
        if len(loaders[NEW].users) >= workers.count():
            found["kinds"][NEW] = _evaluate(trainer, rules["RecentPop"], loaders[NEW])
    if has_baselines:
        found["baselines"] = {name: _evaluate(trainer, rule, test_data) for name, rule in rules.items()}
    trainer.evaluator.collected = collected
    return found


def _evaluate(trainer: Any, rule: Any, loader: RankingDataLoader) -> dict[str, float]:
    for rows, hidden, *relevant in loader:
        scores = rule.full_sort_predict(rows)
        trainer.eval_collector.eval_batch_collect(Filter.of(hidden).hide(scores), rows, *relevant)
    return trainer.evaluator.evaluate(trainer.eval_collector.get_data_struct())
