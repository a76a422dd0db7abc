"""RecBole's own HyperTuning, used as its run_hyper.py uses it."""

import sys
from pathlib import Path

import pytest
from recbole import trainer

from recbole_guesr import UserError, register
from recbole_guesr.settings.search_space import read_space


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    register()
    monkeypatch.setattr(sys, "argv", ["run_hyper.py"])


def tuner_for(space, score=lambda params: 0.5, bigger=True):
    def objective(params, _files):
        scores = {"best_valid_score": score(params), "valid_score_bigger": bigger}
        return scores | {"model": "BPR", "best_valid_result": {}, "test_result": {}}

    Path("space.hyper").write_text(space)
    return trainer.HyperTuning(objective, algo="exhaustive", early_stop=10, params_file="space.hyper")


def test_exhaustive_search_runs_on_current_hyperopt(caplog):
    tuner = tuner_for(
        "a choice [1,2,3]\nb choice ['x', 'y']", lambda params: params["a"] + (params["b"] == "y")
    )
    tuner.run()
    assert len(tuner.params2result) == 6
    assert tuner.best_params == {"a": 3, "b": "y"}
    assert "stopped" not in caplog.text


def test_scripts_early_stop_stands_and_is_reported(caplog):
    tuner = tuner_for("a choice [1,2,3,4,5,6]\nb choice [1,2,3,4,5,6]")
    tuner.run()
    assert "stopped after 10 of 36 points" in caplog.text


@pytest.mark.parametrize(
    ("scores", "bigger", "best"), [([0, 3, 1], False, 0), ([0, -1], True, 0), ([0, 2], True, 2)]
)
def test_best_score_of_zero_is_a_score(scores, bigger, best):
    tuner = tuner_for("a choice [0]", lambda params: params["a"], bigger)
    for score in scores:
        tuner.trial({"a": score})
    assert (tuner.best_params, tuner.best_score) == ({"a": best}, best)


def test_flag_that_would_outrank_a_tuned_value_is_refused():
    sys.argv.append("--learning_rate=0.1")
    tuner = tuner_for("learning_rate choice [0.01,0.001]")
    with pytest.raises(UserError, match="learning_rate is tuned, and also fixed"):
        tuner.run()
    assert not tuner.params2result


def test_parameter_file_is_not_evaluated():
    with pytest.raises(UserError, match="choice takes a list"):
        tuner_for("a choice open('made','w').close()or[1]")
    assert not Path("made").exists()


def test_parameter_file_may_have_comments_tabs_and_a_byte_order_mark():
    text = "# rates\r\nlr\tloguniform  -8, 0 # logs\r\n\r\nsizes choice ['[8,4]', [2]]\r\n"
    Path("space.hyper").write_text(text, encoding="utf-8-sig")
    assert read_space("space.hyper") == {"lr": ("loguniform", [-8, 0]), "sizes": ("choice", ["[8,4]", [2]])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to tune"),
        ("\nlr [1,2]", "line 2: it should read like"),
        ("lr: [1, 2]", "it should read like"),
        ("lr chioce [1]", "Did you mean 'choice'"),
        ("lr choice []", "takes a list"),
        ("lr uniform 1,0", "takes low,high"),
        ("lr quniform 1,9,0", "takes low,high,step"),
        ("lr choice [1]\nlr choice [2]", "line 2: lr has a line already"),
    ],
)
def test_line_that_cannot_be_read_is_an_error(text, message):
    with pytest.raises(UserError, match=message):
        tuner_for(text)
