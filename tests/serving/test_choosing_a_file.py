import shutil
from pathlib import Path

import pytest
from recbole.trainer import Trainer

from recbole_guesr import UserError, load, train
from recbole_guesr.cli import main
from tests.support import rows_of, write_dataset

FORMAT_1 = Path(__file__).with_name("format-1")


def test_the_newest_model_is_chosen_whenever_it_was_copied(sequences, capsys):
    write_dataset(rows_of(sequences))
    older, newer = (train("UserKNN", "shop", rank_neighbours=count)["checkpoint"] for count in (3, 4))
    stock = train("LR", "shop", epochs=1, threshold={"rating": 4})["checkpoint"]
    Path("server").mkdir()
    copies = [shutil.copy(newer, "server/a.pth"), shutil.copy(older, "server/b.pth")]
    for place in ("server", copies, Path("saved").glob("*.pth")):
        assert load(place).settings["rank_neighbours"] == 4
    capsys.readouterr()
    for paths in (["saved"], [older, newer, stock]):
        assert main(["recommend", *paths, "--users=u1"]) == 0
        assert capsys.readouterr().err.startswith(
            f"Using {newer}, the newest finished model.\nPassed over {stock}"
        )
    popular = train("Pop", "shop")["checkpoint"]
    assert load("saved").settings["model"] == "Pop"
    assert f"Using {popular}" in (said := capsys.readouterr().err)
    assert "also files of UserKNN" in said
    assert load("saved", model_class="UserKNN").settings["rank_neighbours"] == 4
    Path("server/c.pth").write_bytes(Path(newer).read_bytes()[:-100])
    with pytest.raises(UserError, match=r"c\.pth is truncated"):
        load("server")


@pytest.mark.filterwarnings("error:.*not finished")
def test_a_stopped_runs_file_says_so_even_when_copied_alone(sequences, trained, monkeypatch, capsys):
    def save_and_stop(*args, save=Trainer._save_checkpoint, **kwargs):
        save(*args, **kwargs)
        raise KeyboardInterrupt

    finished = trained("GUESR")[0]
    write_dataset(rows_of(sequences))
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save_checkpoint", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            train("GUESR", "shop", epochs=1, show_progress=False)
    [path] = Path("saved").glob("*.pth")
    with pytest.warns(UserWarning, match="had not finished"):
        load(shutil.copy(path, "alone.pth"))
    with pytest.raises(UserError, match="no finished model in saved"):
        load("saved")
    load([finished, path])
    assert f"Using {finished}, the newest finished model.\nPassed over {path}" in capsys.readouterr().err
    train(resume="saved")
    assert load(shutil.copy(path, "alone.pth")).settings == load("saved").settings


def test_a_format_1_run_is_unfinished_until_its_record_is_written():
    shutil.copy(FORMAT_1 / "GUESR.pth", "run.pth")
    Path("run.resume").touch()
    with pytest.raises(UserError, match="its run has not finished"):
        load(".")
    Path("run.json").touch()
    assert load(".").settings["model"] == "GUESR"
