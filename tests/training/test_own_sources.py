"""A user's own table and class, through train, resume, compare and tune."""

import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from recbole_guesr import UserError, compare, train, tune
from recbole_guesr.cli import main
from recbole_guesr.comparison.plan import Roster, Source, enter
from recbole_guesr.training.configuration import gather
from tests.support import rows_of, walks, without_figures

MODULE = """
from recbole.model.general_recommender import bpr

class Mine(bpr.BPR):
    def calculate_loss(self, interaction):
        return -super().calculate_loss(interaction)

class BPR(Mine):
    pass

Renamed = type("Made", (Mine,), {"__module__": __name__})
"""
QUICK = {"embedding_size": 4, "learning_rate": 0.05, "show_progress": False}
FRAME = pd.DataFrame(rows_of(walks()), columns=["who", "what", "rating", "timestamp"])
COLUMNS = {"user_column": "who", "item_column": "what"}


@pytest.fixture(autouse=True)
def own_files(monkeypatch):
    FRAME.to_csv("orders.csv", index=False)
    Path("ownmodels.py").write_text(MODULE)
    Path("space.hyper").write_text("epochs choice [1,2]")
    without_figures(monkeypatch)
    yield
    sys.modules.pop("ownmodels", None)


def scores(record):
    return record["valid_curve"], record["test_result"]


def test_a_table_is_read_again_to_resume_and_a_dataframe_is_passed_again():
    expected = scores(train("BPR", FRAME, epochs=2, checkpoint_dir="whole", **COLUMNS, **QUICK))
    train("BPR", "orders.csv", epochs=1, checkpoint_dir="table", **COLUMNS, **QUICK)
    assert scores(train(resume="table", epochs=2)) == expected
    assert scores(train("BPR", "orders.csv", resume="table", **COLUMNS, **QUICK)) == expected
    train("BPR", FRAME, epochs=1, checkpoint_dir="frame", **COLUMNS, **QUICK)
    with pytest.raises(UserError, match="ran on a DataFrame"):
        train(resume="frame", epochs=2)
    with pytest.raises(UserError, match="has changed"):
        train(dataset=FRAME[1:], resume="frame", epochs=2, **COLUMNS)
    assert scores(train(dataset=FRAME, resume="frame", epochs=2, **COLUMNS)) == expected


def test_a_resume_file_imports_nothing_and_takes_no_other_class_of_its_name():
    settings = {"dataset": "orders.csv"} | COLUMNS | QUICK
    expected = scores(train("ownmodels.BPR", epochs=2, checkpoint_dir="whole", **settings))
    train("ownmodels.BPR", epochs=1, **settings)
    del sys.modules["ownmodels"]
    with pytest.raises(UserError, match=r"Name it again, as in --model=ownmodels\.BPR"):
        train(resume="saved", epochs=2)
    assert "ownmodels" not in sys.modules
    with pytest.raises(UserError, match=r"ran with model=ownmodels\.BPR"):
        train("BPR", resume="saved", epochs=2)
    assert scores(train("ownmodels.BPR", resume="saved", epochs=2)) == expected


def test_a_class_that_is_imported_under_another_name_resumes():
    train("ownmodels.Renamed", "orders.csv", epochs=1, **COLUMNS, **QUICK)
    assert len(train("ownmodels.Renamed", resume="saved", epochs=2)["valid_curve"]) == 2


def test_best_yaml_names_the_class_and_the_table_for_train_and_compare():
    flags = ["--dataset=orders.csv", "--user_column=who", "--item_column=what"]
    assert main(["tune", "--model=ownmodels.Mine", "--params_file=space.hyper", *flags]) == 0
    best = yaml.safe_load(Path("tuning/best.yaml").read_text())
    assert (best["model"], Path(best["dataset"]).name, best["user_column"]) == (
        "ownmodels.Mine",
        "orders.csv",
        "who",
    )
    record = train(config_files="tuning/best.yaml")
    assert record["best_valid_result"]["ndcg@10"] == pd.read_csv("tuning/trials.csv")["valid_ndcg@10"].max()
    own = ["--models=Pop,ownmodels.Mine", "--Mine.config_files=tuning/best.yaml"]
    assert main(["compare", *own, *flags]) == 0
    assert pd.read_csv("comparison/results.csv")["ndcg@10"][1] == record["test_result"]["ndcg@10"]
    with pytest.raises(UserError, match=r"read orders\.csv differently"):
        compare(
            "Pop,ownmodels.Mine",
            "orders.csv",
            where="rating > 1",
            Mine={"config_files": "tuning/best.yaml"},
            **COLUMNS,
        )


def test_best_yaml_of_a_dataframe_needs_it_again():
    expected = tune("BPR", FRAME, params_file="space.hyper", **COLUMNS, **QUICK).record["test_result"]
    with pytest.raises(UserError, match="DataFrame"):
        train(config_files="tuning/best.yaml")
    assert train(dataset=FRAME, config_files="tuning/best.yaml", **COLUMNS)["test_result"] == expected
    results = compare("BPR", FRAME, BPR={"config_files": "tuning/best.yaml"}, **COLUMNS)
    assert results["ndcg@10"][0] == expected["ndcg@10"]


def test_a_run_on_a_dataframe_is_reused_only_for_the_same_rows():
    first, same, other = (
        compare("Pop", rows, **COLUMNS)["checkpoint"][0] for rows in (FRAME, FRAME.copy(), FRAME[1:])
    )
    assert first == same != other


def test_a_class_is_addressed_by_its_path_or_by_a_name_that_is_its_own():
    Path("all.yaml").write_text("ownmodels.BPR: {epochs: 4}\nothers.Model: {epochs: 9}\n")
    flags = {"BPR.epochs": 2, "Mine.epochs": 3, "ownmodels.Mine.embedding_size": 8}
    sources = [Source(gather("all.yaml", {}), True), Source({"dataset": FRAME} | COLUMNS | flags, False)]
    entrants = enter(Roster.of("BPR,ownmodels.Mine,ownmodels.BPR"), sources)
    found = [(given["epochs"], given.get("embedding_size")) for _, given in entrants]
    assert found == [(2, None), (3, 8), (4, None)]
