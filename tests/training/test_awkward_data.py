"""Odd data gives a right result, or a message that names the cause."""

import numpy as np
import pytest
import torch
from recbole.data.interaction import Interaction

from recbole_guesr import UserError, train
from recbole_guesr.training.run import run
from tests.support import config_for, rows_of, walks, write_dataset

WALKS = walks(users=12, shortest=6)
EVERY_ITEM = {f"i{item}" for item in range(30)}
CASES = {
    "one user": (rows_of({"u": [f"i{item}" for item in range(12)]}), None, {}),
    "fewer items than k": (rows_of({"u": "abcde", "v": "bcdea", "w": "cdeab"}), None, {}),
    "users with one or two rows": (rows_of(WALKS | {"x": ["i1"], "y": ["i2", "i3"]}), None, {}),
    "repeated rows": (rows_of(WALKS) * 2, None, {}),
    "all times equal": ([(*row[:3], 5) for row in rows_of(WALKS)], None, {}),
    "one category for all": (rows_of(WALKS), dict.fromkeys(EVERY_ITEM, "same"), {}),
    "no category for any": (rows_of(WALKS), dict.fromkeys(EVERY_ITEM, ""), {}),
    "an item in every sequence": (
        rows_of({user: ["hit", *items] for user, items in WALKS.items()}),
        None,
        {},
    ),
    "no edge left": (rows_of(WALKS), None, {"graph_threshold": 1.0}),
}


def reciprocal_rank(model, dataset, user, items):
    """The last item's, among those not seen before it, scoring one item at a time."""
    *seen, target = dataset.token2id("item_id", items).tolist()
    if target in seen:
        return 0
    window = seen[-model.max_seq_length :]
    query = {
        "user_id": [dataset.token2id("user_id", user)],
        "item_id_list": [window],
        "item_length": [len(window)],
    }
    with torch.no_grad():
        scores = {
            item: model.predict(Interaction(query | {"item_id": [item]})).item()
            for item in set(range(1, dataset.item_num)) - set(seen)
        }
    return 1 / sum(score >= scores[target] for score in scores.values())


@pytest.mark.parametrize("case", CASES)
def test_guesr_reports_what_a_plain_loop_finds(case):
    rows, categories, settings = CASES[case]
    write_dataset(rows, categories=categories)
    settings = settings | {"variant": "no-evidence", "exclude_seen": True, "use_gpu": False}
    config = config_for("GUESR", epochs=1, topk=40, valid_metric="mrr@40", **settings)
    record, trainer, (training, *_) = run(config)
    sequences = {}
    for user, item, *_ in sorted(rows, key=lambda row: row[3]):
        sequences.setdefault(user, []).append(item)
    ranks = [
        reciprocal_rank(trainer.model, training.dataset, user, items)
        for user, items in sequences.items()
        if len(items) >= 3
    ]
    assert record["test_result"]["mrr@40"] == pytest.approx(np.mean(ranks), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("GUESR", {"view_depth": 50}),
        ("GUESR", {"view_fanout": 10**6}),
        ("GUESR", {"view_depth": 6, "view_fanout": 100}),
        ("GUESR", {"MAX_ITEM_LIST_LENGTH": 10**6}),
        ("GUESR", {"hidden_size": 10**7}),
        ("GUESR", {"n_negatives": 10**9}),
        ("GACF", {"population": 10**9}),
    ],
)
def test_a_size_past_its_limit_is_refused_before_any_file_is_read(model, settings):
    with pytest.raises(UserError, match=rf"{next(iter(settings))}=.*(less than or equal|the limit is)"):
        train(model, "no-such-data", protocol="loo", **settings)


@pytest.mark.parametrize("case", CASES)
def test_the_ranker_takes_odd_data_and_finds_every_target_in_a_list_of_all_items(case):
    rows, categories, settings = CASES[case]
    write_dataset(rows, categories=categories)
    record = train("GUESR", "shop", epochs=1, topk=40, valid_metric="mrr@40", exclude_seen=False, **settings)
    assert record["test_result"]["recall@40"] == 1
