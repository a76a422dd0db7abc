import errno
import json
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import yaml

from recbole_guesr import UserError, register, train, tune
from recbole_guesr.cli import main
from recbole_guesr.comparison import runs
from recbole_guesr.training.configuration import configure
from recbole_guesr.tuning.space import check_space, choose_space, grid
from tests.comparison.test_standings import SPLIT
from tests.support import rows_of, shop_rows, walks, write_dataset


@pytest.fixture(autouse=True)
def data():
    register()
    write_dataset(rows_of(walks()))


@pytest.fixture
def trainer(monkeypatch):
    """Stands in for training: `score(config)` validates, and the test ranks trials the other way round."""
    fake = SimpleNamespace(configs=[], score=lambda config: 0.5)

    def run(config, before_training):
        before_training()
        score, metric = fake.score(config), config["valid_metric"].lower()
        fake.configs.append(config)
        record = {key: config[key] for key in ("model", "dataset", "protocol")}
        record |= {"best_valid_result": {metric: score}, "test_result": {metric: -score}, "best_epoch": 1}
        settings = {key: config[key] for key in ("valid_metric", "valid_metric_bigger")}
        return SimpleNamespace(record=record | {"checkpoint": "x.pth", "settings": settings, "split": SPLIT})

    torch.save({}, "x.pth")
    monkeypatch.setattr(runs.gc, "collect", lambda: 0)
    monkeypatch.setattr(runs, "run", run)
    return fake


def search(space, model="BPR", **settings):
    Path("space.hyper").write_text(space)
    return tune(model, "shop", params_file="space.hyper", **settings)


def test_best_yaml_trains_the_chosen_run_again(capsys):
    Path("space.hyper").write_text("learning_rate choice [1e-5, 0.05]\n")
    Path("fixed.yaml").write_text("learning_rate: 1\nembedding_size: 8\n")
    flags = "--model=BPR -d shop --params_file=space.hyper --config_files=fixed.yaml --epochs=3 --output=out"
    assert main(["tune", *flags.split()]) == 0
    trials = pd.read_csv("out/trials.csv")
    assert trials["learning_rate"].tolist() == [1e-5, 0.05]
    assert trials["valid_ndcg@10"].nunique() == 2
    again = train(config_files="out/best.yaml")
    assert again["best_valid_result"]["ndcg@10"] == trials["valid_ndcg@10"].max()
    assert (
        f"Best on validation data: learning_rate={again['settings']['learning_rate']}"
        in capsys.readouterr().out
    )


def test_under_future_only_the_winner_takes_in_validation_and_the_files_state_the_split(capsys):
    shop_rows(users=40, items=40).to_csv("orders.csv", index=False)
    Path("space.hyper").write_text("learning_rate choice [1e-5, 0.05]\n")
    Path("dates.yaml").write_text("valid_from: 2024-08-01\ntest_from: 2024-09-15\n")
    flags = "-m SASRec --variant=one-pass+evidence -d orders.csv --params_file=space.hyper --epochs=1"
    assert main(["tune", *flags.split(), "--config_files=dates.yaml"]) == 0
    records = [json.loads(path.read_text()) for path in Path("tuning/saved").glob("*.json")]
    records.sort(key=lambda record: record["settings"]["take_in_validation"])
    assert [record["settings"]["take_in_validation"] for record in records] == [False, False, True]
    again, trials = train(config_files="tuning/best.yaml"), pd.read_csv("tuning/trials.csv")
    assert again["test_result"] == records[2]["test_result"]
    assert again["best_valid_result"]["ndcg@10"] == trials["valid_ndcg@10"].max()
    start = again["split"]["periods"]["test"]["from"]
    assert trials[["protocol", "test_from"]].to_numpy().tolist() == [["future", start]] * 2
    for text in (capsys.readouterr().out, Path("tuning/best.yaml").read_text()):
        for fact in ("protocol future", f"Test from {start}", "items are hidden", "fitted on the validation"):
            assert fact.lower() in text.lower()


def test_flat_scores_do_not_end_a_grid(trainer):
    """RecBole's exhaustive search gives up after ten trials with no gain."""
    trainer.score = lambda config: float((config["embedding_size"], config["epochs"]) == (14, 2))
    found = search("embedding_size quniform 2,14,2\nepochs choice [1,2]\n")
    points = [(config["embedding_size"], config["epochs"]) for config in trainer.configs]
    assert points == list(product(range(2, 15, 2), (1, 2)))
    assert found.best_params == {"embedding_size": 14, "epochs": 2}


def test_choice_is_made_on_validation_data_and_the_earliest_of_equals_wins(trainer):
    trainer.score = lambda config: {1: 0.1, 2: 0.3, 3: 0.3}[config["epochs"]]
    assert search("epochs choice [1,2,3]").best_params == {"epochs": 2}


def test_error_of_zero_stays_the_best(trainer):
    trainer.score = lambda config: {1: 0.0, 2: 0.9, 3: 0.4}[config["n_neighbours"]]
    assert search("n_neighbours choice [1,2,3]", "UserKNN").best_params == {"n_neighbours": 1}


@pytest.mark.parametrize("algo", ["exhaustive", "random", "bayes"])
def test_interrupted_search_keeps_its_trials_and_goes_on(algo, trainer):
    def interrupt_the_third(config):
        if len(trainer.configs) == 2:
            raise KeyboardInterrupt
        return config["learning_rate"]

    space = "learning_rate " + ("choice [0.2,0.1,0.4,0.3]" if algo == "exhaustive" else "loguniform -8,-1")
    budget = {"algo": algo, "max_evals": None if algo == "exhaustive" else 4}
    trainer.score = interrupt_the_third
    with pytest.raises(KeyboardInterrupt):
        search(space, **budget)
    rates = pd.read_csv("tuning/trials.csv")["learning_rate"]
    assert len(rates) == 2
    assert yaml.safe_load(Path("tuning/best.yaml").read_text())["learning_rate"] == pytest.approx(rates.max())
    trainer.score = lambda config: config["learning_rate"]
    found = search(space, **budget)
    assert found.trials["learning_rate"].tolist() == [config["learning_rate"] for config in trainer.configs]
    assert len(trainer.configs) == 4


def test_bayes_follows_the_scores_past_failed_trials(trainer):
    def score(config):
        if config["learning_rate"] < 0.2:
            raise RuntimeError("too slow")
        return config["learning_rate"]

    trainer.score = score
    trials = search("learning_rate uniform 0,1", algo="bayes", max_evals=32).trials
    assert "failed" in set(trials["status"][:20])
    assert trials["learning_rate"][20:].median() > trials["learning_rate"][:20].median()


def test_bad_combination_fails_its_own_trial_only(trainer):
    trials = search("hidden_size choice [6,8]\nn_heads choice [4,2]", "SASRec").trials
    assert trials["status"].tolist() == ["failed", "ok", "ok", "ok"]
    assert "multiple of n_heads" in trials["error"][0]


def no_score(_config):
    return float("nan")


def full_disk(config):
    if config["epochs"] == 3:
        raise OSError(errno.ENOSPC, "No space left on device")
    return 0.1


def changing_data(_config):
    write_dataset(rows_of(walks(seed=1)))
    return 0.1


@pytest.mark.parametrize(
    ("score", "budget", "message"),
    [
        (no_score, {}, "No trial finished"),
        (no_score, {"algo": "random", "max_evals": 2}, "No trial finished"),
        (full_disk, {}, "No space left on device"),
        (changing_data, {}, "changed between two runs"),
    ],
)
def test_failed_search_is_an_error_and_keeps_the_earlier_files(score, budget, message, trainer):
    search("epochs choice [1]")
    before = {path: path.read_text() for path in Path("tuning").glob("*.*")}
    trainer.score = score
    with pytest.raises(UserError, match=message):
        search("epochs choice [2,3]", **budget)
    assert {path: path.read_text() for path in Path("tuning").glob("*.*")} == before


def test_finished_search_replaces_the_earlier_best(trainer):
    search("epochs choice [1]")
    search("epochs choice [2,3]")
    assert yaml.safe_load(Path("tuning/best.yaml").read_text())["epochs"] == 2


def test_lists_and_whole_numbers_keep_their_types_through_hyperopt(trainer):
    search("mlp_hidden_size choice [[8, 4]]\nepochs quniform 1,9,1", "NeuMF", algo="random", max_evals=1)
    best = yaml.safe_load(Path("tuning/best.yaml").read_text())
    assert best["mlp_hidden_size"] == trainer.configs[0]["mlp_hidden_size"] == [8, 4]
    assert type(best["epochs"]) is int


@pytest.mark.parametrize(
    ("space", "flags", "message"),
    [
        ("epochs choice [1,2]", "--epochs=1", "epochs is tuned, and also fixed"),
        ("lerning_rate choice [0.1]", "", "Did you mean 'learning_rate'"),
        ("learning_rate choice [0.1,-1]", "", "learning_rate=-1"),
        ("learning_rate uniform 0,1", "", "has no grid"),
        ("epochs uniform 1,9", "--algo=random", "valid integer"),
        ("split_seed choice [1,2]", "", "cannot be tuned"),
        ("fold choice [0,1]", "", "cannot be tuned"),
        ("test_from choice ['2024-01-01']", "", "cannot be tuned"),
        ("take_in_validation choice [True,False]", "", "cannot be tuned"),
        ("epochs quniform 1,200,1\nseed quniform 1,200,1", "", "40,000 points"),
        ("epochs choice [1,2]", "--eval_step=0", "turns validation off"),
        ("epochs choice [1,2]", "--max_evals=1", "runs every point"),
        ("epochs choice [1,2]", "--algo=random --max_evals=0", "max_evals=0"),
        ("epochs choice [1,2]", "--algo=grid", "exhaustive, random, bayes"),
    ],
)
def test_mistakes_are_refused_before_any_training(space, flags, message, trainer, capsys):
    Path("space.hyper").write_text(space)
    assert main(["tune", "--model=BPR", "--dataset=shop", "--params_file=space.hyper", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not trainer.configs


@pytest.mark.parametrize(("model", "protocol"), [("GUESR", "loo"), ("GACF", "ratings"), ("GACF", "loo")])
def test_shipped_space_is_valid_and_starts_at_the_defaults(model, protocol):
    fixed = {"model": model, "dataset": "shop", "protocol": protocol}
    space, defaults = choose_space(None, fixed), configure(fixed)
    check_space(space, fixed)
    assert grid(space)[0] == {key: defaults[key] for key in space}


def test_shipped_space_leaves_an_ablation_as_it_is():
    fixed = {"model": "GUESR", "dataset": "shop"}
    assert choose_space(None, fixed).keys() - choose_space(None, fixed | {"variant": "no-gcl"}) == {
        "cl_weight"
    }


def test_other_models_need_a_parameter_file():
    with pytest.raises(UserError, match="Give --params_file"):
        tune("BPR", "shop")
