import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from recbole_guesr import UserError, load, register, train
from tests.support import rows_of, write_dataset


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def altered(path, **entries):
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["other_parameter"]["model_file"] |= entries
    torch.save(checkpoint, "altered.pth")
    return "altered.pth"


def test_opening_a_file_runs_no_code_from_it(trained):
    with pytest.raises(UserError, match="could run code"):
        load(altered(trained("GUESR")[0], extra=Intruder()))
    assert not Path("ran").exists()


def test_a_newer_file_asks_for_an_upgrade(trained):
    with pytest.raises(UserError, match=r"format version 3; .* Upgrade"):
        load(altered(trained("GUESR")[0], format_version=3))


@pytest.mark.parametrize(
    "entries", [{"item_ids": '["a"]'}, {"user_ids": None}, {"model": {"family": "other"}}]
)
def test_a_file_that_contradicts_itself_is_refused(entries, trained):
    with pytest.raises(UserError, match="damaged"):
        load(altered(trained("UserKNN")[0], **entries))


def test_a_cut_or_changed_file_is_refused(trained):
    whole = trained("GUESR")[0].read_bytes()
    assert b'"u1"' in whole
    for content in (b"", b"user,item\n", whole[:100], whole[:-100], whole.replace(b'"u1"', b'"u!"')):
        Path("bad.pth").write_bytes(content)
        with pytest.raises(UserError, match="truncated, damaged or not a model file"):
            load("bad.pth")


@pytest.mark.parametrize("content", [torch.zeros(2), {"weight": torch.zeros(2)}])
def test_another_programs_file_is_refused(content):
    torch.save(content, "other.pth")
    with pytest.raises(UserError, match="not a model file"):
        load("other.pth")


def test_a_missing_file_is_named():
    with pytest.raises(UserError, match=r"Cannot read the model file nowhere\.pth"):
        load("nowhere.pth")


def test_a_stock_models_file_says_which_models_can_recommend(sequences):
    write_dataset(rows_of(sequences))
    with pytest.raises(UserError, match=r"checkpoint of Pop, .* GUESR, UserKNN"):
        load(train("Pop", "shop")["checkpoint"])


def test_loading_leaves_the_callers_random_stream_alone(trained):
    path, _ = trained("GUESR")
    before = torch.get_rng_state()
    load(path)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("name", "protocol"), [("GUESR", "loo"), ("UserKNN", "recbole")])
def test_a_file_saved_by_recbole_itself_opens_both_ways(name, protocol, sequences, monkeypatch):
    monkeypatch.setattr(sys, "argv", [""])
    register()
    from recbole.quick_start import load_data_and_model, run_recbole

    write_dataset(rows_of(sequences))
    run_recbole(name, "shop", config_dict={"epochs": 1, "protocol": protocol, "show_progress": False})
    [path] = Path("saved").glob("*.pth")
    assert type(load_data_and_model(str(path))[1]).__name__ == name
    model = load(path)
    assert set(model.item_ids) - set(model.recommend("odd", k=999)["item_id"]) == set(sequences["odd"])


@pytest.mark.parametrize("name", ["GUESR", "GACF", "GUESR-repeats", "UserKNN"])
def test_a_file_of_format_1_gives_what_it_gave_when_it_was_saved(name):
    """The files come from generated data. Never replace them: users hold files like these."""
    kept = Path(__file__).with_name("format-1") / name
    model = load(kept.with_suffix(".pth"))
    answers = [
        model.recommend(["u1", "u7"], 3),
        model.recommend(history=["i3", "i4"], k=3),
        model.similar_items("i5", 3),
    ]
    expected = pd.read_csv(kept.with_suffix(".csv"))
    pd.testing.assert_frame_equal(
        pd.concat(answers, ignore_index=True), expected, check_dtype=False, atol=1e-4
    )
