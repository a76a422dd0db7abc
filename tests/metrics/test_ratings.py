import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.interaction import Interaction
from recbole.evaluator import Evaluator

from recbole_guesr import register
from recbole_guesr.errors import UserError
from recbole_guesr.host.collector import Collector
from tests.support import config_for

CONFIG = {
    "metrics": ["MAE", "UserMAE", "RatingPrecision", "RatingRecall"],
    "topk": [1, 2],
    "relevant_above": 3,
    "metric_decimal_place": 6,
    "eval_args": {"mode": "labeled"},
    "device": "cpu",
    "protocol": "ratings",
    "USER_ID_FIELD": "user",
    "LABEL_FIELD": "rating",
}
# (user, prediction, rating)
ROWS = [(7, 4.0, 5), (2, 3.0, 3), (7, 4.5, 2), (7, 2.0, 4), (9, 4.0, 4), (2, 1.0, 2)]


def evaluate(rows, collector=None, batch=4):
    register()
    collector = collector or Collector(CONFIG)
    for users, predictions, ratings in (part.T for part in torch.tensor(rows).split(batch)):
        collector.eval_batch_collect(
            predictions, Interaction({"user": users.long(), "rating": ratings}), None, None
        )
    return Evaluator(CONFIG).evaluate(collector.get_data_struct())


def test_metrics_match_a_table_worked_by_hand():
    assert evaluate(ROWS) == pytest.approx(
        {
            "mae": 6.5 / 6,
            "usermae": (5.5 / 3 + 1 / 2 + 0) / 3,
            "ratingprecision@1": (0 + 0 + 1) / 3,
            "ratingprecision@2": (1 / 2 + 0 + 1) / 3,  # user 9's list has one item
            "ratingrecall@1": (0 + 1) / 2,  # user 2 has nothing relevant
            "ratingrecall@2": (1 / 2 + 1) / 2,
        },
        abs=1e-6,
    )


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from([1.0, 2.5, 4.0]), st.integers(1, 5)), min_size=2)
)
def test_metrics_equal_a_loop_over_users(rows):
    errors, precisions, recalls = [], [], []
    for user in {row[0] for row in rows}:
        own = sorted((row for row in rows if row[0] == user), key=lambda row: -row[1])
        relevant = [rating > 3 for _, _, rating in own]
        errors.append(np.mean([abs(prediction - rating) for _, prediction, rating in own]))
        precisions.append(np.mean(relevant[:2]))
        recalls += [sum(relevant[:2]) / sum(relevant)] if any(relevant) else []
    result = evaluate(rows)
    measured = [result[name] for name in ("usermae", "ratingprecision@2", "ratingrecall@2")]
    assert measured == pytest.approx([np.mean(errors), np.mean(precisions), np.mean(recalls or 0)], abs=1e-5)


def test_one_evaluation_leaves_no_users_behind_for_the_next():
    register()
    collector = Collector(CONFIG)
    evaluate(ROWS[:3], collector)
    assert evaluate(ROWS, collector) == evaluate(ROWS)


def test_a_smaller_per_user_error_is_better():
    assert config_for("UserKNN", "ml-100k", valid_metric="UserMAE")["valid_metric_bigger"] is False


def test_list_metrics_need_a_threshold():
    register()
    with pytest.raises(UserError, match="relevant_above"):
        Evaluator(CONFIG | {"relevant_above": None})


def test_a_split_of_ones_own_can_be_given_the_threshold():
    split = {"split": {"RS": [0.8, 0.1, 0.1]}, "mode": "labeled"}
    metrics = {"metrics": ["MAE", "RatingPrecision"], "valid_metric": "MAE"}
    assert (
        config_for("UserKNN", "ml-100k", eval_args=split, relevant_above=4, **metrics)["relevant_above"] == 4
    )
