"""Every ranking model's file gives the lists that the model's own evaluation gives."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.general_recommender import BPR
from recbole.trainer import Trainer

from recbole_guesr import UserError, load, train
from recbole_guesr.models.registry import MODELS
from recbole_guesr.training.run import run
from tests.support import config_for, rows_of, walks, write_dataset

VARIANTS = ["SASRec:one-pass", "GRU4Rec:one-pass", "ESASRec:one-pass", "PCTM:evidence", "BPR:evidence"]
# Among these are a matrix derived from the rows, a model with no full_sort_predict, and a transformed batch.
STOCK = ["ItemKNN", "LightGCN", "NeuMF", "BERT4Rec"]
SMALL = {"epochs": 1, "protocol": "loo", "MAX_ITEM_LIST_LENGTH": 5}
CLUSTERS = {"n_clusters": 2}
SETTINGS = {
    "KMeansCF": CLUSTERS,
    "PCAGAKM": CLUSTERS | {"generations": 1},
    "GACF": {"generations": 1, "min_cluster_size": 1, "max_pair_share": 1.0},
    "ECaser": {"nh": 2, "nv": 2},
}
SEQUENCES = walks(users=16, items=20, shortest=4, longest=9)
# All users end together: the test asks just after a user's last row, and serving at the end of the data.
ROWS = [(user, *row, time - len(SEQUENCES[user])) for user, *row, time in rows_of(SEQUENCES)]


class Contrary(BPR):
    def full_sort_predict(self, interaction):
        return -super().full_sort_predict(interaction)


def finished(model, variant=None):
    """The data set is gone by the end."""
    write_dataset(ROWS)
    done = run(config_for(model, variant=variant or None, **SMALL | SETTINGS.get(model, {})))
    shutil.rmtree("dataset")
    return done


def before_the_test(path):
    """A copy of a file without each user's last row, so that it is asked what the test was asked."""
    checkpoint = torch.load(path)
    section = checkpoint["other_parameter"]["model_file"]
    offsets = section["history_offsets"]
    kept = ~torch.isin(torch.arange(offsets[-1]) + 1, offsets)
    for name in ("history_items", "history_times", "history_ratings", "history_trained"):
        section[name] = section[name][kept]
    offsets[2:] -= torch.arange(1, len(offsets) - 1)
    torch.save(checkpoint, "before.pth")
    return "before.pth"


@torch.no_grad()
def scores_in_the_test(done):
    """As RecBole's trainer gives them to the metrics. -> the users' ids, the items' ids, [users, items]."""
    loader, trainer, dataset = done.loaders[2], done.trainer, done.loaders[2].dataset
    trainer.model.eval()
    [batch] = loader
    users = dataset.id2token("user_id", batch[0]["user_id"].numpy())
    scores = Trainer._full_sort_batch_eval(trainer, batch)[1].float().numpy()
    return users, dataset.field2id_token["item_id"], scores


def assert_served_as_evaluated(done, **loading):
    users, items, scores = scores_in_the_test(done)
    lists = load(before_the_test(done.record["checkpoint"]), **loading).recommend(users, k=len(items))
    assert len(np.unique(scores)) > 3
    for user, row in zip(users, scores, strict=True):
        served, expected = lists[lists["query"] == user], dict(zip(items, row, strict=True))
        best = pytest.approx(sorted(row[row > -np.inf], reverse=True), abs=1e-4)
        assert served["score"].tolist() == best
        assert [expected[item] for item in served["item_id"]] == best


@pytest.mark.parametrize("label", [*MODELS, *VARIANTS, *STOCK])
def test_lists_are_in_the_order_of_the_models_own_evaluation(label):
    done = finished(*label.split(":"))
    assert_served_as_evaluated(done)
    model = load(done.record["checkpoint"])
    assert model.recommend(history=["i3", "i4"], k=3, explain=True)["because"].str.len().min() > 0
    assert len(model.similar_items("i3", 2)) == 2


def test_a_class_of_ones_own_is_served_by_its_own_code():
    done = finished(Contrary)
    assert_served_as_evaluated(done, model_class=Contrary)
    with pytest.raises(UserError, match="your own class Contrary"):
        load(done.record["checkpoint"])


@pytest.fixture
def with_a_new_item():
    rows = pd.DataFrame({"user_id": "u1", "item_id": ["new"], "rating": 3, "timestamp": 1_800_000_000})
    return load(finished("BPR").record["checkpoint"]).update(rows)


def test_a_history_of_unlearned_items_gets_what_is_popular_and_says_so(with_a_new_item):
    notices = []
    asked = {"explain": True, "exclude": "new", "warn": notices.append}
    table = with_a_new_item.recommend(history=["new"], **asked)
    assert [each.kind for each in notices] == ["empty_histories"]
    assert table.equals(with_a_new_item.recommend(history=[], **asked))


def test_recboles_own_pop_speaks_only_of_popularity():
    write_dataset(ROWS)
    model = load(train("Pop", "shop", protocol="recbole", train_batch_size=8)["checkpoint"])
    assert model.recommend("u1", explain=True)["because"].str.contains("popular").all()


def test_an_item_with_no_vector_is_like_no_other(with_a_new_item):
    assert with_a_new_item.similar_items("new").empty
    assert "new" not in with_a_new_item.similar_items("i3", k=99)["item_id"].tolist()
