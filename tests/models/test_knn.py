import copy
import logging
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.data.interaction import Interaction
from recbole.utils import utils

from recbole_guesr import load, register, train
from recbole_guesr.errors import UserError
from recbole_guesr.neighbours import partitioners
from recbole_guesr.neighbours.settings import GACFSettings, RankSettings
from recbole_guesr.serving.model_file import read_checkpoint
from recbole_guesr.settings.base import read_settings
from recbole_guesr.training.run import prepare, run
from tests.neighbours import reference
from tests.support import config_for, rows_of, write_dataset

MODELS = {
    "UserKNN": {},
    "KMeansCF": {},
    "PCAGAKM": {"generations": 2},
    "GACF": {"generations": 2, "fitness_rows": 200},
}
UNRATED = "user_id:token\titem_id:token\ttimestamp:float"


def planted_rows():
    table, _ = reference.planted_table(n_groups=4, group_size=12, items_per_group=12)
    rng = np.random.default_rng(0)
    cells = rng.permutation(np.argwhere(~np.isnan(table)))
    return [(f"u{u}", f"i{i}", round(table[u, i], 3), time) for time, (u, i) in enumerate(cells)]


def finished(model, **settings):
    return run(config_for(model, **MODELS[model] | settings))


def dense(rows, shape):
    table = np.full(shape, np.nan)
    table[rows["user_id"], rows["item_id"]] = rows["rating"]
    return table


@pytest.fixture(autouse=True)
def shop(scratch_directory):
    write_dataset(planted_rows())


@pytest.mark.parametrize("variant", [None, "paper"])
@pytest.mark.parametrize("model", MODELS)
def test_reported_errors_equal_a_plain_loop_over_the_rows_of_each_phase(model, variant):
    record, trainer, (train_data, valid_data, test_data) = finished(model, variant=variant)
    fitted = trainer.model
    shape, labels = (fitted.n_users, fitted.n_items), fitted.labels.numpy()
    training = dense(train_data.dataset.inter_feat, shape)
    with_validation = np.fmax(training, dense(valid_data.dataset.inter_feat, shape))
    for result, table, data in (
        ("best_valid_result", training, valid_data),
        ("test_result", with_validation, test_data),
    ):
        users, items, ratings = (
            data.dataset.inter_feat[key].numpy() for key in ("user_id", "item_id", "rating")
        )
        errors = reference.predict(table, labels, fitted.settings, users, items) - ratings
        assert record[result]["mae"] == pytest.approx(np.abs(errors).mean(), abs=2e-4)
        assert record[result]["rmse"] == pytest.approx(np.sqrt(np.square(errors).mean()), abs=2e-4)
    assert record["protocol"] == "ratings"
    assert record["details"]["cluster_sizes"] == np.bincount(labels[1:]).tolist()


@pytest.mark.parametrize("model", MODELS)
def test_ranks_unrated_data_better_than_popularity(model):
    write_dataset([(user, item, time) for user, item, _, time in planted_rows()], header=UNRATED)
    record = finished(model).record
    assert record["protocol"] == "loo"
    assert record["test_result"]["ndcg@10"] > 1.5 * train("Pop", "shop")["test_result"]["ndcg@10"]


def test_under_ranking_only_the_users_own_validation_rows_count():
    _, trainer, (train_data, _, test_data) = finished("UserKNN", protocol="loo")
    model = trainer.model
    shape, labels = (model.n_users, model.n_items), model.labels.numpy()
    training, known = dense(train_data.dataset.inputs, shape), dense(test_data.dataset.inputs, shape)
    expected = [
        reference.votes(training, known[3], labels, model.settings, 3, item) for item in range(shape[1])
    ]
    scores = model.full_sort_predict(Interaction({"user_id": torch.tensor([3])}))
    assert scores.numpy() == pytest.approx(expected, abs=2e-4)
    pairs = Interaction({"user_id": torch.tensor([3, 1, 3]), "item_id": torch.tensor([7, 2, 5])})
    assert torch.equal(model.predict(pairs)[[0, 2]], scores[[7, 5]])


@pytest.mark.parametrize("model", ["PCAGAKM", "GACF"])
def test_test_ratings_affect_nothing_and_validation_ratings_not_the_search(model):
    def with_flipped(held_out):
        times = set(held_out.dataset.inter_feat["timestamp"].tolist())
        write_dataset([(u, i, 9 - r if time in times else r, time) for u, i, r, time in planted_rows()])
        return finished(model)

    record, trainer, (_, valid_data, test_data) = finished(model)
    rows, other_test, other_valid = (
        test_data.dataset.inter_feat,
        with_flipped(test_data),
        with_flipped(valid_data),
    )
    for other in (other_test, other_valid):
        assert torch.equal(other.trainer.model.labels, trainer.model.labels)
        assert torch.equal(other.trainer.model.search_history, trainer.model.search_history)
    assert other_test.record["best_valid_result"] == record["best_valid_result"]
    assert other_test.record["test_result"] != record["test_result"]
    assert torch.equal(other_test.trainer.model.predict(rows), trainer.model.predict(rows))
    assert not torch.equal(other_valid.trainer.model.predict(rows), trainer.model.predict(rows))


@pytest.mark.parametrize("protocol", ["ratings", "loo"])
def test_a_loaded_checkpoint_repeats_its_results_with_no_search(protocol, monkeypatch):
    record, trainer, _ = finished("GACF", protocol=protocol)
    monkeypatch.delattr(partitioners, "search")
    from recbole.quick_start import load_data_and_model

    config, model, _, _, valid_data, test_data = load_data_and_model(record["checkpoint"])
    rows = test_data.dataset.inter_feat
    assert torch.equal(model.predict(rows), trainer.model.predict(rows))
    loaded = utils.get_trainer(config["MODEL_TYPE"], config["model"])(config, model)
    assert loaded.evaluate(test_data, load_best_model=False) == record["test_result"]
    assert loaded.evaluate(valid_data, model_file=record["checkpoint"]) == record["best_valid_result"]


def test_recboles_own_entry_point_gives_the_same_result():
    register()
    from recbole.quick_start import run_recbole

    settings = MODELS["GACF"] | {"protocol": "ratings", "show_progress": False}
    assert (
        run_recbole("GACF", "shop", config_dict=settings)["test_result"]
        == finished("GACF").record["test_result"]
    )


def test_predicting_before_training_leaves_nothing_stale():
    config = config_for("KMeansCF")
    train_data, valid_data, _ = prepare(config)
    model, rows = config.model_class(config, train_data.dataset), valid_data.dataset.inter_feat
    untouched, before = copy.deepcopy(model), model.predict(rows)
    for each in (model, untouched):
        each.fit_partition(print)
    assert torch.equal(model.predict(rows), untouched.predict(rows))
    assert not torch.equal(model.predict(rows), before)


def test_the_search_shows_its_progress_and_keeps_its_budget(caplog):
    with caplog.at_level(logging.INFO):
        record = finished("GACF", max_pair_share=0.2).record
    assert "Generation 2 of 2: best fitness" in caplog.text
    assert 0 < record["details"]["share_of_user_pairs_compared"] <= 0.2


@pytest.mark.parametrize("protocol", ["ratings", "loo"])
def test_one_user_with_repeated_rows_gets_a_result(protocol):
    write_dataset([("u", item % 7, 4, item) for item in range(30)])
    result = finished("UserKNN", protocol=protocol, exclude_seen=True).record["test_result"]
    assert result["mae" if protocol == "ratings" else "recall@10"] == 0  # every held-out item is a repeat


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("KMeansCF", {"n_clusters": 49}, "n_clusters=49 is more than the 48 users"),
        ("GACF", {"max_clusters": 49}, "max_clusters=49 is more than the 48 users"),
        ("GACF", {"local_rounds": 10**6}, "local_rounds=1000000"),
        ("GACF", {"min_cluster_size": 30}, "48 users cannot fill"),
        ("GACF", {"min_clusters": 9, "max_clusters": 8}, "min_clusters=9 is above max_clusters=8"),
        ("GACF", {"max_pair_share": 0.01}, "max_pair_share=0.01 is out of reach"),
        ("GACF", {"population": 10**6}, "population=1000000"),
        ("UserKNN", {"n_neighbours": 0}, "n_neighbours=0"),
        ("UserKNN", {"similarity": "jaccard"}, "'pearson', 'cosine' or 'euclidean'"),
    ],
)
def test_impossible_settings_are_refused(model, settings, message):
    with pytest.raises(UserError, match=message):
        finished(model, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"protocol": "ratings"}, {"eval_args": {"mode": "labeled"}, "metrics": ["MAE"], "valid_metric": "MAE"}],
)
def test_ratings_are_refused_on_data_that_has_none(settings):
    write_dataset([(u, i, time) for u, i, _, time in rows_of({"a": range(20)})], header=UNRATED)
    with pytest.raises(UserError, match=r"shop has no \w+ column"):
        finished("UserKNN", **settings)


def test_a_search_that_converges_says_so(caplog):
    with caplog.at_level(logging.INFO):
        history = finished("GACF", generations=200).trainer.model.search_history
    assert 10 < len(history) < 100
    assert f"Converged in generation {len(history) - 1}: best fitness {history[-1]:.4f}" in caplog.text


def test_the_bound_on_raters_is_logged_and_served(caplog):
    with caplog.at_level(logging.INFO):
        runs = [finished("UserKNN", protocol="loo", max_raters=limit) for limit in (3, None)]
    assert caplog.text.count("Items with more than max_raters") == 1
    bounded, exact = (load(each.record["checkpoint"]).recommend("u1") for each in runs)
    assert bounded["score"].sum() < exact["score"].sum()


def test_a_released_file_keeps_the_settings_that_it_was_made_under():
    checkpoint, section = read_checkpoint(Path(__file__).parents[1] / "serving" / "format-1" / "GACF.pth")
    settings = read_settings(GACFSettings, checkpoint["config"])
    assert (settings.max_raters, settings.patience, settings.local_rounds) == (None, None, 0)
    assert RankSettings(**section["model"]["settings"]).max_raters is None
