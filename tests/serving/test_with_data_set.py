"""Files that hold no rows.

RecBole 1.2.1 saved those in plain-recbole/ without this plugin, and the lists beside them are its own scores.
"""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from recbole_guesr import UserError, load, register, train
from recbole_guesr.cli import main
from recbole_guesr.serving.saving import StoredConfig
from tests.support import rows_of, write_dataset

PLAIN = Path(__file__).with_name("plain-recbole")
INTER = Path("dataset/shop/shop.inter")
LABELED = {"mode": "labeled", "split": {"RS": [0.6, 0.2, 0.2]}}
USERS = ["u1", "u2", "u3"]

pytestmark = pytest.mark.filterwarnings("error:.*cannot prove")


@pytest.fixture(params=["BPR", "GRU4Rec"])
def plain(request):
    """The file, in the folder where it was trained."""
    INTER.parent.mkdir(parents=True)
    shutil.copy(PLAIN / INTER.name, INTER)
    return shutil.copy(PLAIN / f"{request.param}.pth", ".")


def reverse_the_rows():
    """RecBole numbers ids as they first appear, so this keeps every size and changes every meaning."""
    header, *rows = INTER.read_text().splitlines()
    INTER.write_text("\n".join([header, *rows[::-1]]))


def assert_recboles_lists(model):
    expected = pd.read_csv(PLAIN / f"{model.settings['model']}.csv")
    found = model.recommend(USERS, k=4).drop(columns="rank")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)


def test_a_file_of_plain_recbole_gives_recboles_own_lists_and_writes_nothing(plain):
    assert_recboles_lists(load(plain))
    assert set(Path().iterdir()) == {Path("dataset"), Path(plain)}


def test_saving_it_makes_a_file_that_stands_alone_and_takes_new_rows(plain):
    load(plain).save("alone.pth")
    shutil.rmtree("dataset")
    assert_recboles_lists(load("alone.pth"))
    rows = pd.DataFrame({"user_id": "new", "item_id": ["i1", "i2"], "rating": 3, "timestamp": [2000, 2001]})
    assert not {"i1", "i2"} & set(load("alone.pth").update(rows).recommend("new", k=99)["item_id"])


def test_renumbered_data_is_refused(plain):
    reverse_the_rows()
    with pytest.raises(UserError, match=r"This shop is not the data .* its validation MRR@10 is"):
        load(plain)


def test_data_with_another_item_is_refused(plain):
    INTER.write_text(INTER.read_text() + "u1\tother\t3\t2000\n")
    with pytest.raises(UserError, match="other numbers of users, items"):
        load(plain)


def test_data_that_was_written_since_is_used_with_a_warning(plain):
    os.utime(plain, (0, 0))
    with pytest.warns(UserWarning, match="moved or written since"):
        assert_recboles_lists(load(plain))


def test_moved_data_is_asked_for_and_never_fetched(plain, capsys):
    Path("dataset").rename("moved")
    with pytest.raises(UserError, match=r"needs its data set, shop, which is not in dataset.shop\. Say"):
        load(plain)
    with pytest.raises(UserError, match="which is not in other or"):
        load(plain, dataset="other")
    first = pd.read_csv(PLAIN / Path(plain).with_suffix(".csv").name)["item_id"][0]
    for flag in ("--data_path=moved", "--dataset=moved/shop"):
        assert main(["recommend", plain, "--users=u1", flag]) == 0
        printed = capsys.readouterr()
        assert printed.out.split()[1].startswith(f"u1,1,{first},")
        assert "moved or written since" in printed.err


def test_the_releases_pop_passes_the_check_whatever_its_ties_and_counts_new_rows():
    """It was trained on this shop.inter, in another folder."""
    INTER.parent.mkdir(parents=True)
    shutil.copy(PLAIN / INTER.name, INTER)
    with pytest.warns(UserWarning, match="its validation score is the same"):
        model = load(PLAIN.with_name("format-1") / "Pop.pth")
    rows = pd.DataFrame({"user_id": range(40), "item_id": "hit", "rating": 3, "timestamp": 2000})
    assert model.update(rows).recommend("u1", k=1)["item_id"].tolist() == ["hit"]


def test_a_model_that_reads_features_needs_the_very_same_ones(sequences):
    items = sorted({item for history in sequences.values() for item in history})
    write_dataset(rows_of(sequences), categories=dict.fromkeys(items, "a b"))
    columns = {"inter": ["user_id", "item_id", "timestamp"], "item": ["item_id", "categories"]}
    settings = {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 4, "selected_features": ["categories"]}
    path = shutil.copy(train("GRU4RecF", "shop", load_col=columns, **settings)["checkpoint"], "copy.pth")
    model = load(path)
    assert len(model.recommend("u1")) == 10
    with pytest.raises(UserError, match="reads more than a model file holds"):
        model.save("alone.pth")
    write_dataset(rows_of(sequences), categories=dict.fromkeys(items, "a b") | {items[-1]: "b"})
    with pytest.raises(UserError, match="its rows or ids differ"):
        load(path)


def test_a_run_of_recbole_with_the_plugin_knows_its_data_wherever_it_lies(sequences, monkeypatch):
    monkeypatch.setattr(sys, "argv", [""])
    register()
    from recbole.quick_start import run_recbole

    write_dataset(rows_of(sequences))
    run_recbole("BPR", "shop", config_dict={"epochs": 1, "show_progress": False})
    shutil.copytree("dataset", "copy")
    assert len(load("saved", data_path="copy").recommend("u1")) == 10
    INTER.write_text(INTER.read_text().replace("\ti3\t", "\ti4\t", 1))
    with pytest.raises(UserError, match="its rows or ids differ"):
        load("saved")


@pytest.mark.parametrize(
    ("model", "settings"),
    [("FM", {}), ("NeuMF", {"eval_args": LABELED, "metrics": ["AUC"], "valid_metric": "AUC"})],
)
def test_a_model_that_predicts_labels_is_refused(model, settings, sequences):
    write_dataset(rows_of(sequences))
    labels = {"threshold": {"rating": 4}, "train_neg_sample_args": None}
    with pytest.raises(UserError, match=f"its {model} predicts a given row's label or rating"):
        load(train(model, "shop", epochs=1, **labels, **settings)["checkpoint"])


@pytest.mark.parametrize(("name", "message"), [("planted.Model", "no model"), ("KD_DAGFM", "does not rank")])
def test_a_files_settings_cannot_name_code_to_run(name, message, sequences):
    Path("planted.py").write_text("open('ran', 'w')")
    write_dataset(rows_of(sequences))
    checkpoint = torch.load(train("BPR", "shop", epochs=1)["checkpoint"])
    state = checkpoint["config"].__getstate__()
    state["final_config_dict"] |= {"model": name, "teacher": "open('ran', 'w')"}
    torch.save(checkpoint | {"config": StoredConfig(state)}, "altered.pth")
    with pytest.raises(UserError, match=message):
        load("altered.pth")
    assert not Path("ran").exists()
