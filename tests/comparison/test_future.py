"""Comparisons on real times: folds, and what each output says of its split."""

from pathlib import Path

import pandas as pd
import pytest

from recbole_guesr import compare, train
from recbole_guesr.cli import main
from tests.comparison.test_compare import stored_runs
from tests.support import Page, shop_rows, without_figures

ROWS = shop_rows(users=60, items=50)


def test_each_fold_is_the_run_that_train_makes_and_every_output_describes_it(capsys):
    ROWS.to_csv("orders.csv", index=False)
    assert main(["compare", "--models=RecentPop,Pop:evidence", "-d", "orders.csv", "--folds=2"]) == 0
    results, alone = pd.read_csv("comparison/results.csv"), train("RecentPop", "orders.csv", fold=1)
    assert results["fold"].tolist() == [0, 1, 0, 1]
    assert results["ranker_fitted_on_validation"].tolist() == [False, False, True, True]
    period, live = alone["split"]["periods"]["test"], alone["kinds"]["live"]["ndcg@10"]
    expected = alone["test_result"] | {"live_ndcg@10": live, "protocol": "future", "exclude_seen": True}
    expected |= {"test_from": period["from"], "test_returning_queries": period["queries"]["returning"]}
    assert results.loc[1, list(expected)].to_dict() == expected
    assert results["unscored_rows"].tolist() == [0, 96, 0, 96]
    report = Page("comparison/report.html").text
    assert f"{results['live_ndcg@10'][:2].mean():.4f}" in report
    for text in (capsys.readouterr().out, Path("comparison/results.tex").read_text(encoding="utf-8"), report):
        assert "under protocol future" in text
        assert "standard deviation over 2 folds." in text
        assert f"Test from {period['from']} to {period['to']}: {period['queries']['returning']} ret" in text
        assert "96 rows are not scored: they come after this fold's test period" in text
        assert "Its evidence ranker was fitted on the validation rows" in text
    users = {user for run in stored_runs() for user in run.users.index}
    assert set(pd.read_csv("comparison/significance.csv")["users"]) == {len(users)}


def test_more_folds_reuse_the_earlier_ones(monkeypatch):
    without_figures(monkeypatch)
    first = compare("RecentPop", ROWS, protocol="future")["checkpoint"].tolist()
    more = compare("RecentPop", ROWS, folds=2)["checkpoint"].tolist()
    assert more[:1] == first
    assert len(set(more)) == len(stored_runs()) == 2


@pytest.mark.parametrize("model", ["GUESR", "SASRec:one-pass+evidence", "BPR:evidence"])
def test_results_by_user_and_by_target_are_those_of_the_tested_model(model, monkeypatch):
    """Lists may hold the items that have a title and no row."""
    without_figures(monkeypatch)
    items = pd.DataFrame({"item": [f"i{n}" for n in range(70)], "title": [f"kind{n % 7}" for n in range(70)]})
    results = compare(model, ROWS, items=items, test_from="2024-09-15", epochs=1, show_progress=False)
    (run,) = stored_runs()
    assert run.users.mean().to_dict() == pytest.approx(run.record["test_result"], abs=1e-4)
    # Every visit has two items.
    assert run.targets["outcome"].mean() == pytest.approx(results["recall@10"][0], abs=1e-4)
    earlier = ROWS["time"] < pd.Timestamp("2024-09-15").timestamp()
    later = ROWS[~earlier & ROWS["user"].isin(ROWS["user"][earlier])]
    targets = later["item"][later["time"] == later.groupby("user")["time"].transform("min")]
    assert sorted(run.targets["popularity"]) == sorted(targets.map(ROWS["item"][earlier].value_counts()))
    assert run.record["finishing_seconds"] > 0


def test_a_split_by_time_says_how_many_rows_it_leaves_unscored(monkeypatch):
    without_figures(monkeypatch)
    late = pd.DataFrame({"user": "late", "item": ["i1", "i2", "i3"], "time": 1_740_000_000})
    results = compare("Pop", pd.concat([ROWS, late]), eval_args={"split": {"TS": [0.8, 0.1, 0.1]}})
    assert results["unscored_because"].tolist() == ["their users have no training row (3)"]
    assert "3 rows are not scored" in Path("comparison/results.md").read_text(encoding="utf-8")
