import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbole_guesr.comparison.outcomes import Finished, Outcome
from recbole_guesr.comparison.report import formats
from recbole_guesr.comparison.report import table as tables
from recbole_guesr.comparison.report.notes import describe
from recbole_guesr.comparison.standings import Standings

SPLIT = dict.fromkeys(("users", "items", "train_rows", "valid_rows", "test_rows"), 9)
SPLIT |= {"unevaluated_users": 0, "unscored_rows": {}, "exclude_seen": True, "repeated_test_share": 0}


def finished(values, metric="ndcg@10", curve=(0.1,), epochs=9, kind="GENERAL", popularity=None, **split):
    """A run whose users scored `values`, with one target each."""
    settings = {"valid_metric": metric, "valid_metric_bigger": metric != "mae", "metric_decimal_place": 4}
    record = {
        "settings": settings | {"epochs": epochs, "MODEL_TYPE": f"ModelType.{kind}", "eval_type": "VALUE"},
        "test_result": {metric: round(np.mean(values), 4)},
        "best_valid_result": {metric: max(curve)},
        "valid_curve": [{"epoch": epoch, "score": score} for epoch, score in enumerate(curve, 1)],
        "epoch_seconds": [1.0] * len(curve),
        "setup_seconds": 1.5,
        "finishing_seconds": 0.5,
        "split": SPLIT | split,
        "details": {"pretrain_seconds": 4.0},
    } | {"best_epoch": 1, "dataset": "shop", "protocol": "loo", "checkpoint": "x.pth"}
    targets = pd.DataFrame({"popularity": popularity or range(len(values)), "outcome": values})
    return Finished(record, pd.DataFrame({metric: values}), targets)


def standings_of(baseline=None, **models):
    return Standings(
        "shop",
        [Outcome(label, 0, seed, run) for label, runs in models.items() for seed, run in enumerate(runs)],
        baseline,
    )


def over_folds(**models):
    """Each model has a run, or None, for each fold."""
    return Standings(
        "shop",
        [
            Outcome(label, fold, 1, run, "why")
            for label, runs in models.items()
            for fold, run in enumerate(runs)
        ],
    )


def written(*studies):
    """The table, its Markdown and its LaTeX."""
    table = tables.make_table(studies)
    words = describe(studies, table)
    return table, formats.markdown(table, words), formats.latex(table, words, "tab:x")


def test_users_are_paired_by_id_and_a_family_is_all_pairs_or_those_with_the_baseline():
    values = np.random.default_rng(0).random((3, 30)) + np.array([[0], [0.1], [0.4]])
    a, b, c = map(finished, values)
    tests = standings_of("a", a=[a], b=[b._replace(users=b.users[::-1])], c=[c]).tests
    expected = [stats.ttest_rel(values[i], values[j]).pvalue for i, j in ((0, 1), (0, 2), (1, 2))]
    assert tests["p"].tolist() == pytest.approx(expected)
    assert tests["p_holm"].min() == pytest.approx(3 * min(expected))
    assert tests["p_baseline"].tolist() == pytest.approx([expected[0], 2 * expected[1], np.nan], nan_ok=True)


@pytest.mark.parametrize(("shifts", "starred"), [([0.3, -0.1], True), ([0.3, -0.1, 0.1], False)])
def test_from_three_seeds_a_lucky_seed_earns_no_star(shifts, starred):
    noise = np.random.default_rng(0).normal(0.5, 0.05, (4, 200))
    runs = [finished(shift + row) for shift, row in zip(shifts, noise, strict=False)]
    table, markdown, _ = written(standings_of(A=runs, B=[finished(noise[-1])]))
    assert table.rows[0][1].significant is starred is ("A star marks" in markdown)
    assert ("ignore the variation between seeds" in markdown) is starred


@pytest.mark.parametrize(
    ("metric", "ours", "gain"), [("ndcg@10", 2, "+100.0%"), ("mae", 0.5, "+50.0%"), ("rmse", 0.25, "+50.0%")]
)
def test_an_improvement_is_a_higher_score_or_a_lower_error(metric, ours, gain):
    """RMSE's values by user are squares."""
    values = np.tile([0.2, 0.4, 0.6], 10)
    runs = {"old": [finished(values, metric)], "new": [finished(ours * np.roll(values, 1), metric)]}
    standings = standings_of("old", **runs)
    ((name, cell, *_),) = tables.make_table([standings]).gains
    middle, low, high = standings.improvement(metric, "new")
    assert (name.text, cell.text, cell.significant) == ("new vs old", gain, True)
    assert 0 < low < middle < high


def test_there_is_no_improvement_over_a_baseline_that_scores_nothing_or_failed():
    zero = standings_of("old", old=[finished([0.0, 0.0])], new=[finished([0.1, 0.3])])
    failed = standings_of("old", old=[None], new=[finished([0.1, 0.3])])
    table, markdown, _ = written(zero, failed)
    assert [cell.text for cell in table.gains[0]] == ["new vs old", "-", "-"]
    assert "interval" not in markdown


def test_notes_explain_only_the_marks_that_the_table_has():
    same = [finished([0.5, 0.7])]
    _, alone, _ = written(standings_of(A=same))
    _, tied, _ = written(standings_of(A=same, B=same))
    assert not re.search("bold|underlined|star|p-value|Holm|[†‡§±]", alone)
    assert "bold" in tied
    assert not re.search("underlined|star", tied)


@pytest.mark.parametrize(
    ("auto", "evidence", "marked"), [(True, True, False), (False, True, True), (True, False, True)]
)
def test_the_default_length_of_a_run_with_a_ranker_does_not_cut_it_short(auto, evidence, marked):
    run = finished([0.5], curve=(1, 2, 3), epochs=3)
    run.record["auto_epochs"], run.record["settings"]["evidence"] = auto, evidence
    assert run.cut_short is marked


@pytest.mark.parametrize(
    ("metric", "order"), [("ndcg@10", ["high", "mid", "low"]), ("mae", ["low", "mid", "high"])]
)
def test_best_and_second_follow_the_metrics_direction(metric, order):
    noise = np.random.default_rng(0).normal(0, 0.01, (3, 20))
    levels = {"low": 0.2, "high": 0.8, "mid": 0.5}
    runs = {
        name: [finished(level + row, metric)]
        for (name, level), row in zip(levels.items(), noise, strict=True)
    }
    cells = {row[0].text: row[1] for row in tables.make_table([standings_of(**runs)]).rows}
    assert [(cells[name].place, cells[name].significant) for name in order] == [
        (1, True),
        (2, False),
        (0, False),
    ]


def test_table_shows_mean_spread_time_and_marks():
    rising = [finished([value, value + 0.2], curve=(0.1, 0.2), epochs=2) for value in (0.4, 0.6)]
    _, markdown, latex = written(standings_of(A=rising, B=[finished([0.6, 0.2])] * 2))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()[4:6]]
    # The users differ by -.1 and .5, so t = 2/3 with one degree of freedom.
    assert rows == [
        ["A †", "**0.6000** ± 0.1414", "-", "8.0 s"],
        ["B", "<u>0.4000</u> ± 0.0000", "0.626", "7.0 s"],
    ]
    assert r"A \dag{} & \textbf{0.6000} & - & 8.0 s \\" in latex
    assert r" & {\scriptsize $\pm$ 0.1414} & & \\" in latex


@pytest.mark.parametrize(
    ("settings", "marked"),
    [
        ({"curve": (1, 2, 3), "epochs": 3}, True),
        ({"curve": (1, 2, 3, 4, 5, 6, 7, 8, 9, 8), "epochs": 10}, True),
        ({"curve": (3, 2, 1), "epochs": 3, "metric": "mae"}, True),
        ({"curve": (1, 3, 2, 2, 2), "epochs": 5}, False),
        ({"curve": (2, 2, 2), "epochs": 3}, False),
        ({"curve": (1, 2, 3), "epochs": 30}, False),
        ({"curve": (1,), "epochs": 1, "kind": "TRADITIONAL"}, False),
    ],
)
def test_only_a_run_that_was_still_improving_at_its_limit_is_marked(settings, marked):
    assert finished([0.5], **settings).cut_short is marked


def test_popularity_groups_keep_equal_counts_together_and_average_seeds():
    counts = [0, 0, 0, 0, 0, 0, 2, 3, 9, 50]
    runs = [finished(hits, popularity=counts) for hits in ([0] * 7 + [1] * 3, [0] * 5 + [1] * 5)]
    assert standings_of(A=runs).by_popularity["A"].to_dict() == pytest.approx(
        {(0, 0, 6): 1 / 12, (2, 3, 2): 0.75, (9, 50, 2): 1}
    )


def test_repeating_a_fold_adds_no_users_and_no_evidence():
    winner, loser = finished([0.5, 0.7, 0.6, 0.9, 0.8]), finished([0.4, 0.4, 0.5, 0.6, 0.6])
    (test,) = over_folds(A=[winner] * 3, B=[loser] * 3).tests.itertuples()
    assert (test.users, test.difference, test.p) == pytest.approx((5, 0.2, 0.011056), abs=1e-6)


def test_folds_of_different_sizes_weigh_the_same_in_the_table_and_in_the_test():
    standings = over_folds(
        A=[finished([0.8, 0.4]), finished([0.1, 0.1, 0.1, 0.5])],
        B=[finished([0.2, 0.2]), finished([0.3] * 4)],
    )
    assert standings.means["ndcg@10"].tolist() == pytest.approx([0.4, 0.25])
    # A user's differences, each over its fold's users, are summed: the first has .6 / 2 - .2 / 4.
    expected = stats.ttest_1samp([0.25, 0.05, -0.05, 0.05], 0).pvalue
    assert standings.tests.loc[0, ["users", "difference", "p"]].tolist() == pytest.approx([4, 0.15, expected])


def test_a_model_that_failed_in_a_hard_fold_gets_no_mean_from_the_easy_one():
    easy, hard = finished([0.9, 0.9]), finished([0.1, 0.1])
    table, markdown, _ = written(over_folds(A=[easy, None, None], B=[easy, hard, None]))
    assert [row[1].text for row in table.rows] == ["failed", "0.5000"]
    assert "over 2 folds." in markdown
    assert "A failed in fold 1 with seed 1: why" in markdown


def test_folds_that_disagree_on_seen_items_say_so():
    hiding, showing = finished([0.5]), finished([0.5], exclude_seen=False)
    assert "hidden in fold 1, and" in written(over_folds(A=[showing, hiding]))[1]
    assert "differ" not in written(over_folds(A=[hiding, hiding]))[1]


@pytest.mark.parametrize(
    ("metric", "first", "places"), [("ndcg@10", 0.0, [0, 0]), ("ndcg@10", 0.5, [1, 0]), ("mae", 0.5, [2, 1])]
)
def test_a_score_of_zero_earns_no_mark_but_an_error_of_zero_does(metric, first, places):
    standings = standings_of(A=[finished([first] * 2, metric)], B=[finished([0.0] * 2, metric)])
    assert [row[1].place for row in tables.make_table([standings]).rows] == places
