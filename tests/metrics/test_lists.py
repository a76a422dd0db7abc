import math
from collections import Counter
from statistics import mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.evaluator import Evaluator, metrics

from recbole_guesr import register, train
from recbole_guesr.host.collector import Collector
from recbole_guesr.ranking import top_k
from tests.support import rows_of, write_dataset

OF_LISTS = ["ItemCoverage", "AveragePopularity", "ShannonEntropy", "GiniIndex", "TailPercentage"]
ITEMS = range(1, 6)
COUNTS = {1: 7, 2: 1, 3: 4, 4: 2}
RANKINGS = st.lists(st.lists(st.sampled_from(ITEMS), unique=True), min_size=1, max_size=5)


def config_of(names, protocol="loo", topk=(2, 9)):
    register()
    general = {"metric_decimal_place": 9, "eval_args": {"mode": "full"}, "device": "cpu", "tail_ratio": 2}
    return general | {"metrics": names, "topk": topk, "protocol": protocol}


def collect(config, blocks):
    collector = Collector(config)
    collector.data_struct.set("data.num_items", len(ITEMS) + 1)
    collector.data_struct.set("data.count_items", COUNTS)
    for scores, relevant in blocks:
        collector.eval_batch_collect(
            scores, None, torch.zeros(len(relevant), dtype=int), torch.tensor(relevant)
        )
    return collector.get_data_struct()


def block_of(scores):
    """One user's scores from {item: score}. Every other item is hidden."""
    return torch.tensor([[scores.get(item, -math.inf) for item in (0, *ITEMS)]], dtype=torch.float32)


def blocks_of(rankings):
    return [(block_of({item: -place for place, item in enumerate(each)}), [1]) for each in rankings]


def by_loop(lists):
    times = Counter(item for each in lists for item in each)
    total, filled = times.total(), [each for each in lists if each]
    if not total:
        return [0] * 5
    return [
        len(times) / len(ITEMS),
        mean(mean(COUNTS.get(item, 0) for item in each) for each in filled),
        -sum(count / total * math.log(count / total) for count in times.values()) / len(times),
        sum(abs(times[one] - times[other]) for one in ITEMS for other in ITEMS) / (2 * len(ITEMS) * total),
        mean(mean(item in (2, 4) for item in each) for each in filled),
    ]


@given(RANKINGS, st.booleans())
def test_measures_of_lists_equal_a_loop_over_the_candidates(rankings, as_lists):
    config = config_of(OF_LISTS)
    blocks = [(top_k(scores, 9) if as_lists else scores, items) for scores, items in blocks_of(rankings)]
    result = Evaluator(config).evaluate(collect(config, blocks))
    for k in config["topk"]:
        measured = [result[f"{name.lower()}@{k}"] for name in OF_LISTS]
        assert measured == pytest.approx(by_loop([each[:k] for each in rankings]), abs=1e-8)


@pytest.mark.parametrize("name", OF_LISTS)
def test_recboles_protocol_keeps_recboles_number(name):
    config = config_of([name], "recbole", topk=[6])
    collected = collect(config, blocks_of([[1, 2], [3, 2, 1]]))
    assert collected["rec.items"].sort().values.tolist() == [[0, *ITEMS]] * 2
    assert Evaluator(config).evaluate(collected) == getattr(metrics, name)(config).calculate_metric(collected)


@given(
    st.lists(
        st.tuples(
            st.dictionaries(st.sampled_from(ITEMS), st.integers(-1, 1)).map(lambda scores: {5: 0} | scores),
            st.lists(st.sampled_from(ITEMS[:-1]), unique=True, min_size=1),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_gauc_equals_a_loop_over_pairs_in_which_a_hidden_target_loses(users):
    shares = []
    for scores, relevant in users:
        others = [score for item, score in scores.items() if item not in relevant]
        for own in (scores.get(item, -math.inf) for item in relevant):
            shares.append(mean((own > other) + (own == other) / 2 for other in others))
    config = config_of(["GAUC"])
    collected = collect(config, [(block_of(scores), relevant) for scores, relevant in users])
    assert Evaluator(config).evaluate(collected)["gauc"] == pytest.approx(mean(shares), abs=1e-6)


@pytest.mark.parametrize("model", ["Pop", "GUESR"])
def test_a_run_measures_short_lists_exactly(model):
    # u's list is d and e, and v's is e alone. v's target repeats a seen item.
    write_dataset(rows_of({"u": "abcd", "v": "abcda", "w": "ee"}))
    result = train(
        model, "shop", epochs=1, metrics=OF_LISTS, topk=10, valid_metric="itemcoverage@10", exclude_seen=True
    )
    assert result["test_result"]["itemcoverage@10"] == 2 / 5
    assert result["test_result"]["averagepopularity@10"] == ((0 + 2) / 2 + 2) / 2


def test_a_run_on_repeats_has_the_gauc_worked_by_hand():
    # u's target d beats e and ties with f. v's target is hidden.
    write_dataset(rows_of({"u": "abcd", "v": "abcea", "w": "df"}))
    assert train("Pop", "shop", metrics=["GAUC"], valid_metric="gauc")["test_result"] == {
        "gauc": (0.75 + 0) / 2
    }
