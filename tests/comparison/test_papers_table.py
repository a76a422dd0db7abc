"""Several data sets, labels and a baseline, from the command to the files."""

import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from recbole_guesr import UserError, compare, train
from recbole_guesr.cli import main
from recbole_guesr.comparison.compare import DETERMINISTIC
from recbole_guesr.comparison.datasets import by_dataset
from recbole_guesr.comparison.plan import Roster, enter
from tests.comparison.test_compare import HOSTILE, Broken
from tests.support import Page, rows_of, shop_rows, walks, without_figures, write_dataset


@pytest.fixture(autouse=True)
def data():
    write_dataset(rows_of(walks()), "a")
    write_dataset(rows_of(walks(seed=1)), "b")


def cells(path="comparison/results.md"):
    lines = [line for line in Path(path).read_text(encoding="utf-8").splitlines() if line.startswith("| ")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return pd.DataFrame(rows, columns=header).set_index("Model")


def test_the_command_puts_data_sets_side_by_side_with_improvements_and_figures():
    flags = "--models=Pop,small=BPR,large=BPR --dataset=a,Second=b --baseline=Pop --latex_label=tab:main"
    settings = "--epochs=1 --small.embedding_size=2 --Second.large.epochs=2"
    assert main(["compare", *flags.split(), *settings.split()]) == 0
    results = pd.read_csv("comparison/results.csv").set_index(["dataset", "model"])
    assert results["epochs"].tolist() == [1, 1, 1, 1, 1, 2]
    alone = train("BPR", "b", epochs=1, embedding_size=2)["test_result"]
    assert results.loc[("Second", "small"), list(alone)].to_dict() == alone
    table = cells()
    assert list(table.index) == ["Pop", "small †", "large †", "small vs Pop", "large vs Pop"]
    assert list(table) == [
        f"{data} {name}@10" for data in ("a", "Second") for name in ("Recall", "NDCG", "MRR")
    ]
    gain = alone["recall@10"] / results.loc[("Second", "Pop"), "recall@10"] - 1
    assert table.loc["small vs Pop", "Second Recall@10"].startswith(f"{gain:+.1%} [")
    assert set(pd.read_csv("comparison/significance.csv")["dataset"]) == {"a", "Second"}
    assert r"\label{tab:main}" in Path("comparison/results.tex").read_text(encoding="utf-8")
    figures = sorted(Path("comparison/figures").iterdir())
    assert [path.read_bytes()[:5] for path in figures] == [b"%PDF-"] * 6
    assert len(Page("comparison/report.html").sources) == 6


def test_the_call_takes_labelled_frames_and_gives_each_its_own_protocol(monkeypatch):
    without_figures(monkeypatch)
    rows = shop_rows(users=60, items=50)
    datasets = {"later": rows, "last": rows}
    results = compare({"recent": "RecentPop"}, datasets, later={"protocol": "future"}, columns="NDCG@20")
    assert results[["dataset", "protocol"]].to_numpy().tolist() == [["later", "future"], ["last", "loo"]]
    assert cells().loc["recent"].tolist() == [f"{value:.4f}" for value in results["ndcg@20"]]
    assert "Figures on later are for returning" in Path("comparison/results.md").read_text(encoding="utf-8")


def test_a_model_with_no_randomness_runs_once_and_a_shared_folder_keeps_the_runs(monkeypatch):
    without_figures(monkeypatch)
    first = compare("Pop,Random", "a", seeds=3, runs_dir="kept")
    assert first.groupby("model")["checkpoint"].nunique().to_dict() == {"Pop": 1, "Random": 3}
    assert first["seed"].tolist() == [2020, 2021, 2022] * 2
    assert ["±" in cell for cell in cells()["NDCG@10"]] == [False, True]
    again = compare("Random", "a", runs_dir="kept", output="other")
    assert again["checkpoint"][0] == first["checkpoint"][3]


@pytest.mark.parametrize("model", DETERMINISTIC)
def test_no_seed_changes_a_model_that_runs_once(model):
    first, second = (
        train(model, "a", seed=seed, **({"k": 5} if model == "ItemKNN" else {})) for seed in (1, 2)
    )
    assert first["test_result"] == second["test_result"]


def test_a_tables_option_for_one_data_set_stays_as_it_was_typed():
    (sources,) = by_dataset(
        {}, {"dataset": "x.csv", "x.csv.rating_column": "none", "x.csv.epochs": "2"}, ()
    ).values()
    assert sources[-1].settings == {"rating_column": "none", "epochs": 2}


def test_only_the_model_that_took_in_the_validation_rows_is_marked(monkeypatch):
    without_figures(monkeypatch)
    results = compare("Pop,more=Pop", "a", more={"take_in_validation": True})
    assert results["trained_with_validation"].tolist() == [False, True]
    assert list(cells().index) == ["Pop", "more §"]


def test_a_default_run_is_not_cut_short_by_its_own_number_of_epochs(monkeypatch):
    without_figures(monkeypatch)
    monkeypatch.setattr("recbole_guesr.models.guesr.settings.EPOCHS_WITH_EVIDENCE", 1)
    results = compare("GUESR,limited=GUESR", "a", limited={"epochs": 1}, hidden_size=16)
    assert results[["epochs", "still_improving"]].to_numpy().tolist() == [[1, False], [1, True]]


def test_a_data_set_on_which_nothing_finishes_is_an_error_after_the_others_have_run(monkeypatch):
    without_figures(monkeypatch)
    with pytest.raises(UserError, match="No run finished on a"):
        compare("BPR", "a,b", epochs=1, a={"learning_rate": 1e30, "train_batch_size": 16})
    assert len(list(Path("comparison/runs").iterdir())) == 1


def test_a_data_sets_settings_outrank_the_plain_ones_and_a_models_outrank_both():
    filed = {"epochs": 1, "a": {"epochs": 2, "BPR": {"epochs": 3}}, "Pop": {"epochs": 4}}
    roster = Roster.of("Pop,BPR,ItemKNN")
    sources = by_dataset(filed, {"dataset": "a,b", "epochs": 5}, roster.addressees)
    epochs = {name: [given["epochs"] for _, given in enter(roster, each)] for name, each in sources.items()}
    assert epochs == {"a": [4, 3, 2], "b": [4, 5, 5]}


@pytest.mark.parametrize(
    ("datasets", "names"),
    [
        ("x,y=1.csv", ["x,y=1.csv"]),
        ("old,new", ["old,new"]),
        (
            "2023/orders.csv, 2024/orders.csv,2024/views.csv",
            ["2023/orders.csv", "2024/orders.csv", "views.csv"],
        ),
        (["x,y=1.csv", Path("a"), "Label=b"], ["x,y=1.csv", "a", "Label"]),
    ],
)
def test_a_name_that_exists_is_never_divided_and_equal_file_names_keep_their_folders(datasets, names):
    Path("x,y=1.csv").touch()
    Path("dataset/old,new").mkdir()
    assert list(by_dataset({}, {"dataset": datasets}, ())) == names


def test_labels_stay_text_in_every_file_and_the_latex_compiles():
    labels = {f"_{HOSTILE}$\\frac": "Pop", "*[x]--é": "ItemKNN", "broken": Broken}
    compare(labels, {"../^~": "a", HOSTILE: "b"}, baseline="*[x]--é", epochs=1, k=2)
    page = Page("comparison/report.html")
    assert all(label in page.text for label in labels)
    assert len(list(Path("comparison/figures").iterdir())) == 4
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    document = (
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{results}\end{document}"
    )
    Path("comparison/paper.tex").write_text(document)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd="comparison", check=True, stdin=subprocess.DEVNULL
    )
