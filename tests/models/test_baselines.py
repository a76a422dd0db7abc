"""One contract for every baseline of the GUESR paper, and for the models built on them."""

import pytest

from recbole_guesr import train
from recbole_guesr.training.run import run
from tests.support import config_for, loaders_for, rows_of, tokens_by_user, walks, write_dataset

BASELINES = [
    *("Pop", "ItemKNN", "BPR", "LightGCN", "GRU4Rec", "Caser", "SASRec", "SRGNN", "GCSAN", "BERT4Rec"),
    *("S3Rec", "CL4SRec", "EGRU4Rec", "ECaser", "ESASRec", "SASRec:one-pass", "EGRU4Rec:one-pass"),
]
AWKWARD = {
    "one user": {"u": list("abcdefg")},
    "repeats": {"u": list("aabaabab"), "v": list("cccc"), "w": ["d"]},
    "one target": {"u": list("abcd")},
}


def named(label):
    model, _, variant = label.partition(":")
    return {"model": model, "variant": variant or None}


def held_out(loader):
    return {
        user: sorted(items)
        for user, items in tokens_by_user(loader.dataset, loader.dataset.inter_feat).items()
    }


def hidden(loader):
    return [[each.tolist() for each in pairs] for _, pairs, *_ in loader]


@pytest.mark.parametrize("protocol", ["loo", "time", "random", "recbole"])
@pytest.mark.parametrize("label", BASELINES)
def test_a_baseline_runs_unconfigured_on_the_rows_and_candidates_of_the_protocol(label, protocol):
    write_dataset(rows_of(walks(users=3, items=40, shortest=9, longest=12)))
    done = run(config_for(**named(label), protocol=protocol, epochs=1))
    assert done.record["protocol"] == protocol
    assert all(0 <= value <= 1 for value in done.record["test_result"].values())
    if protocol != "recbole":
        for loader, expected in zip(done.loaders[1:], loaders_for("Pop", protocol=protocol)[1:], strict=True):
            assert held_out(loader) == held_out(expected)
            assert hidden(loader) == hidden(expected)


@pytest.mark.parametrize("shape", AWKWARD)
@pytest.mark.parametrize("label", BASELINES)
def test_awkward_data_gives_the_recall_that_its_few_candidates_force(label, shape):
    """Under ten candidates, a new target is always found and a repeated one never."""
    write_dataset(rows_of(AWKWARD[shape]))
    record = train(**named(label), dataset="shop", epochs=2, MAX_ITEM_LIST_LENGTH=4, exclude_seen=True)
    assert record["test_result"]["recall@10"] == (shape != "repeats")
