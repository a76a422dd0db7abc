import base64
import csv
import errno
import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.general_recommender.bpr import BPR

from recbole_guesr import UserError, compare, files, train
from recbole_guesr.cli import main
from recbole_guesr.comparison import outcomes
from recbole_guesr.comparison import runs as series
from recbole_guesr.comparison.plan import Roster, Source, enter
from recbole_guesr.training.configuration import gather
from tests.support import Page, rows_of, walks, without_figures, write_dataset

QUICK = {"dataset": "shop", "epochs": 2, "show_progress": False}
HOSTILE = "=1+<b>a|b_&%$#"


class Broken(BPR):
    def calculate_loss(self, interaction):
        raise RuntimeError(f"{HOSTILE}\n<script>alert(1)</script> [x](y) \\input{{z}}\x1b")


@pytest.fixture(autouse=True)
def data():
    return write_dataset(rows_of(walks()))


@pytest.fixture
def no_report(monkeypatch):
    without_figures(monkeypatch)


@pytest.fixture
def trained(monkeypatch, no_report):
    """The model and seed of each run that was really trained."""
    calls, run = [], series.run
    monkeypatch.setattr(
        series,
        "run",
        lambda config, hook: calls.append((config["model"], config["seed"])) or run(config, hook),
    )
    return calls


def stored_runs():
    return [outcomes.load(path) for path in sorted(Path("comparison/runs").iterdir())]


def test_command_writes_a_row_for_each_model_and_seed_and_a_self_contained_report(capsys):
    assert main(["compare", "--models=BPR,Pop", "-d", "shop", "--seeds=2", "--epochs=2", "--output=out"]) == 0
    results = pd.read_csv("out/results.csv")
    assert results[["model", "seed"]].to_numpy().tolist() == [
        ["BPR", 2020],
        ["BPR", 2021],
        ["Pop", 2020],
        ["Pop", 2021],
    ]
    alone = train("BPR", seed=2021, **QUICK)["test_result"]
    assert results.loc[1, list(alone)].to_dict() == alone
    printed = capsys.readouterr().out
    assert printed == Path("out/results.md").read_text(encoding="utf-8")
    assert f"± {results['recall@10'][:2].std():.4f}" in printed
    page = Page("out/report.html")
    assert not {"script", "link"} & page.tags
    pictures = [
        base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in page.sources
    ]
    assert [b"<svg" in picture for picture in pictures] == [True] * 3


@pytest.mark.parametrize("protocol", ["random", "recbole"])
def test_seeds_change_the_training_and_never_the_split(protocol, no_report):
    results = compare("BPR", seeds=[1, 2], protocol=protocol, **QUICK)
    first, second = stored_runs()
    assert first.targets["popularity"].equals(second.targets["popularity"])
    assert results["mrr@10"].nunique() == 2


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("BPR", {"metrics": ["Recall", "NDCG", "MRR", "Hit", "MAP", "Precision"], "topk": [3, 10, 50]}),
        ("BPR", {"protocol": "time"}),
        ("BPR", {"protocol": "recbole"}),
        ("BPR", {"eval_args": {"mode": "uni12"}}),
        ("GRU4Rec", {"protocol": "recbole", "MAX_ITEM_LIST_LENGTH": 3}),
        ("UserKNN", {"protocol": "ratings"}),
    ],
)
def test_results_by_user_average_to_recboles_metrics(model, settings, no_report):
    write_dataset(rows_of(walks(users=20, shortest=12, longest=22, items=60)))
    compare(model, **QUICK | settings)
    (run,) = stored_runs()
    expected, means = dict(run.record["test_result"]), run.users.mean().to_dict()
    assert set(run.users.index) == {f"u{user}" for user in range(20)}
    if "rmse" in means:
        means["rmse"] **= 0.5
        # Its mean leaves out users with no relevant row, who score 0 under every model.
        del means["ratingrecall@5"], expected["ratingrecall@5"]
        assert run.targets["outcome"].mean() == pytest.approx(expected["mae"], abs=1e-4)
    assert means == pytest.approx(expected, abs=1e-4)


def test_targets_carry_training_popularity_and_their_own_hit(no_report):
    sequences = {"a": "hxyz", "b": "hxzy", "c": "hyzx", "d": "xhyw"}
    write_dataset(rows_of(sequences))
    compare("Pop", "shop", topk=[1], valid_metric="Recall@1")
    (run,) = stored_runs()
    # Training counts are h 4, x 3, y 1. Only b and c are left with a counted item to be shown.
    assert run.targets.to_numpy().tolist()[1:3] == [[1, 1], [3, 1]]
    assert run.targets["popularity"].tolist() == [0, 1, 3, 0]
    assert run.users["recall@1"].tolist() == run.targets["outcome"].tolist()


def test_second_call_trains_only_what_is_new_or_changed(trained, data):
    first = compare("Pop,BPR", **QUICK)
    assert compare("Pop,BPR", **QUICK, data_path=Path("dataset").resolve(), state="error").equals(first)
    assert trained == [("Pop", 2020), ("BPR", 2020)]
    compare("BPR", seeds=2, **QUICK)
    compare("Pop,BPR", embedding_size=8, **QUICK)
    assert trained[2:] == [("BPR", 2021), ("BPR", 2020)]
    data.write_text(data.read_text().replace("i1\t", "i2\t", 1))
    compare("Pop", **QUICK)
    assert trained[4:] == [("Pop", 2020)]


def test_damaged_run_is_trained_again(trained):
    compare("Pop", **QUICK)
    (path,) = Path("comparison/runs").iterdir()
    path.write_bytes(path.read_bytes()[:200])
    assert compare("Pop", **QUICK)["status"].tolist() == ["ok"]
    assert len(trained) == 2


def test_failed_model_gets_a_row_and_users_text_stays_text():
    write_dataset(rows_of(walks()), name=HOSTILE)
    results = compare([Broken, "Pop"], HOSTILE, epochs=1)
    assert results["status"].tolist() == ["failed", "ok"]
    assert np.isnan(results["ndcg@10"][0])
    reason = results["error"][0]
    assert reason.startswith(f"RuntimeError: {HOSTILE} <script>")
    assert reason.isprintable()
    with Path("comparison/results.csv").open(encoding="utf-8") as file:
        assert list(csv.DictReader(file))[1]["dataset"] == f"'{HOSTILE}"
    page = Page("comparison/report.html")
    assert "script" not in page.tags
    assert reason in page.text
    assert f"Comparison on {HOSTILE}" in page.text
    markdown = Path("comparison/results.md").read_text(encoding="utf-8")
    assert r"=1+&#60;b>a&#124;b\_&#38;%&#36;# &#60;script>" in markdown
    assert r"\[x\](y) \\input{z}" in markdown
    latex = Path("comparison/results.tex").read_text(encoding="utf-8")
    assert r"=1+\textless{}b\textgreater{}a\textbar{}b\_\&\%\$\#" in latex
    assert r"\textbackslash{}input\{z\}" in latex


def tables():
    return {path.name: path.read_bytes() for path in Path("comparison").glob("*.*")}


def test_no_finished_run_is_an_error_and_keeps_the_earlier_tables(no_report):
    compare("Pop", **QUICK)
    before = tables()
    with pytest.raises(UserError, match=r"No run finished\. Broken: RuntimeError"):
        compare([Broken], **QUICK)
    assert tables() == before


@pytest.mark.parametrize(
    ("owner", "name"), [(torch, "save"), (np, "savez_compressed"), (files.os, "fsync")], ids=repr
)
def test_a_full_disk_stops_the_call_and_loses_nothing(owner, name, trained, monkeypatch):
    def full(*_args, **_kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    compare("Pop", **QUICK)
    before = tables()
    with monkeypatch.context() as disk:
        disk.setattr(owner, name, full)
        for models in ("Pop,BPR,ItemKNN", "Pop") if name == "fsync" else ("Pop,BPR,ItemKNN",):
            with pytest.raises(UserError, match=r"No space left on device.*same command"):
                compare(models, **QUICK)
    assert tables() == before
    assert compare("Pop,BPR", **QUICK)["status"].tolist() == ["ok", "ok"]
    assert [model for model, _ in trained] == ["Pop", "BPR", "BPR"]


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:500])])
def test_run_whose_checkpoint_is_gone_is_trained_again(spoil, trained):
    spoil(Path(compare("Pop", **QUICK)["checkpoint"][0]))
    assert torch.load(compare("Pop", **QUICK)["checkpoint"][0])["config"]["model"] == "Pop"
    assert len(trained) == 2


def test_moved_output_is_reused_and_names_its_checkpoints_new_place(trained):
    name = Path(compare("Pop", **QUICK)["checkpoint"][0]).name
    Path("comparison").rename("moved")
    assert Path(compare("Pop", output="moved", **QUICK)["checkpoint"][0]) == Path("moved/saved", name)
    assert len(trained) == 1


def test_redefined_class_gets_its_own_result(trained):
    def defined(sign):
        class Mine(BPR):
            def calculate_loss(self, interaction):
                return sign * super().calculate_loss(interaction)

        return Mine

    settings = QUICK | {"learning_rate": 0.1}
    first, again, edited = (compare([defined(sign)], **settings)["ndcg@10"][0] for sign in (1, 1, -1))
    assert first == again != edited == train(defined(-1), **settings)["test_result"]["ndcg@10"]
    assert len(trained) == 2


def test_data_that_changes_between_two_runs_stops_the_call_and_is_not_stored(data, no_report, monkeypatch):
    original, save = data.read_text(), outcomes.save
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(
            outcomes, "save", lambda *args: (save(*args), write_dataset(rows_of(walks(seed=1))))
        )
        with pytest.raises(UserError, match="shop changed between two runs"):
            compare("Pop,BPR", **QUICK)
    data.write_text(original)
    assert compare("Pop,BPR", **QUICK)["ndcg@10"][1] == train("BPR", **QUICK)["test_result"]["ndcg@10"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--models=Pop,BRP", "Unknown model 'BRP'"),
        ("--models=Pop,GUESR:no-glc", "Did you mean 'no-gcl'"),
        ("--models=Pop,Pop", "listed twice"),
        ("--models=,", "Name the models"),
        ("--models=Pop,BPR --embeding_size=8", "Did you mean 'embedding_size'"),
        ("--models=Pop,BPR --Pop.embedding_size=8", "Unknown setting 'embedding_size' for Pop"),
        ("--models=Pop,BPR --BPR.epochs=0", "BPR: epochs=0"),
        ("--models=Pop,BPR --SASRec.epochs=1", "not compared"),
        ("--models=Pop,BPR --BPR=1", "--BPR.key=value"),
        ("--models=Pop,BPR --BPR.protocol=time", "one protocol and one split"),
        ("--models=Pop,BPR --BPR.split_seed=1", "one protocol and one split"),
        ("--models=Pop,GRU4Rec --protocol=recbole", "one protocol and one split"),
        ("--models=UserKNN,BPR --protocol=ratings", "BPR predicts no ratings"),
        ("--models=GUESR --variant=no-gcl", "GUESR:no-gcl"),
        ("--models=GUESR --GUESR.variant=no-gcl", "--models does not say"),
        ("--models=Pop,BPR --protocol=future --BPR.fold=1", "one protocol and one split"),
        ("--models=Pop,BPR --protocol=future --BPR.test_from=2024-01-01", "one protocol and one split"),
        ("--models=a=Pop,a=BPR", "listed twice"),
        ("--models=Pop,=BPR", "should be a label"),
        ("--models=Pop,epochs=BPR", "name of a setting"),
        ("--models=a=BPR,b=BPR --c.epochs=1", "not compared"),
        ("--models=a=BPR,b=BPR --baseline=BPR", "one of a, b"),
        ("--models=Pop,BPR --baseline=GUESR", "one of Pop, BPR"),
        ("--models=Pop --columns=ndcg@7", "do not measure 'ndcg@7'"),
        ("--models=Pop --latex_label=a}b", "latex_label"),
        ("--models=Pop --dataset=shop,shop", "Two data sets are called shop"),
        ("--models=Pop --dataset=shop,lost.csv", "lost.csv"),
        ("--models=BPR --dataset=shop,b=shop --b.epochs=0", "epochs=0"),
        ("--models=Pop --dataset=shop,ml-100k --Pop.dataset=shop", "for the data set shop, not ml-100k"),
        ("--models=Pop --folds=8", "from 1 to 7"),
        ("--models=Pop --folds=2 --protocol=loo", "Leave out protocol=loo"),
        ("--models=Pop --folds=2 --test_from=2024-01-01", "folds and test_from both"),
        ("--models=Pop --seeds=0", "seeds=0"),
        ("--models=Pop --seeds=1,1", "distinct"),
        ("--models=Pop --seeds=1,-1", "seed=-1"),
        ("--models=Pop --output=dataset/shop/shop.inter", "Cannot write"),
    ],
)
def test_mistakes_are_refused_before_any_training(flags, message, trained, capsys):
    assert main(["compare", "--dataset=shop", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not trained


def test_narrower_settings_outrank_wider_ones_and_flags_outrank_files():
    Path("all.yaml").write_text("epochs: 9\nGUESR: {epochs: 7, n_interests: 3}\nSASRec: {epochs: 1}\n")
    Path("own.yaml").write_text("model: BPR\nepochs: 5\nembedding_size: 4\n")
    flags = {"dataset": "shop", "epochs": "8", "n_heads": "4", "GUESR.n_interests": "5"}
    flags |= {"GUESR:no-gcl.epochs": "6", "BPR.config_files": "own.yaml", "BPR.embedding_size": "2"}
    entrants = enter(
        Roster.of("GUESR,GUESR:no-gcl,BPR,Pop"),
        [Source(gather("all.yaml", {}), True), Source(gather((), flags), False)],
    )
    keys = ("epochs", "n_interests", "n_heads", "embedding_size")
    assert {label: [given.get(key) for key in keys] for label, given in entrants} == {
        "GUESR": [7, 5, 4, None],
        "GUESR:no-gcl": [6, 5, 4, None],
        "BPR": [5, None, None, 2],
        "Pop": [8, None, None, None],
    }


def test_setting_that_undoes_a_variant_is_warned_of(caplog):
    with caplog.at_level(logging.WARNING):
        enter(Roster.of("GUESR,GUESR:no-gcl"), [Source({"dataset": "shop", "cl_weight": 0.5}, False)])
        enter(Roster.of("SASRec:one-pass"), [Source({"dataset": "shop", "n_negatives": 9}, False)])
    (warning,) = caplog.messages
    assert re.search(r"no-gcl sets cl_weight=0\S*, but your 0.5", warning)


def test_ratings_is_the_default_only_if_every_model_predicts_them(no_report):
    assert compare("UserKNN", **QUICK)["protocol"].tolist() == ["ratings"]
    assert compare("UserKNN,Pop", **QUICK)["protocol"].tolist() == ["loo", "loo"]
    assert compare("UserKNN,UserKNN:evidence", **QUICK)["protocol"].tolist() == ["loo", "loo"]


def test_one_user_and_a_metric_of_the_whole_catalogue_give_a_report():
    write_dataset(rows_of({"only": "abcdefg"}))
    metrics = {"metrics": ["Recall", "ItemCoverage"], "topk": [2], "valid_metric": "ItemCoverage@2"}
    compare("Pop,ItemKNN", "shop", k=2, **metrics)
    tests = pd.read_csv("comparison/significance.csv")
    assert tests[["metric", "p_holm"]].to_numpy().tolist() == [["recall@2", 1]]
    assert "None of these models was validated epoch by epoch" in Page("comparison/report.html").text
