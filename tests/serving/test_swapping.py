import os
import shutil
import weakref
from pathlib import Path

import pytest

from recbole_guesr import load
from recbole_guesr.server.watching import Watcher
from recbole_guesr.serving import archive
from recbole_guesr.serving.recommender import Recommender

LIVE = Path("model.pth")


@pytest.fixture
def files(trained, monkeypatch):
    """An older model's file and a newer one's. Every array counts as large."""
    monkeypatch.setattr(archive, "SMALLEST_MAPPED", 1)
    return sorted((trained(name)[0] for name in ("GUESR", "GUESR:no-evidence")), key=os.path.getmtime)


@pytest.fixture
def watcher(files):
    shutil.copy(files[0], LIVE)
    return Watcher(LIVE)


def lists(model):
    return model.recommend(["u1", "u2"]).to_dict("list")


def settle(watcher):
    watcher.look()
    watcher.look()
    return watcher.served.number, watcher.stale, lists(watcher.served.model)


def rename_over(new):
    shutil.copy(new, "draft")
    Path("draft").replace(LIVE)


def link_to(new):
    LIVE.unlink()
    LIVE.symlink_to(new)


@pytest.mark.parametrize("replace", [rename_over, link_to, lambda new: shutil.copy2(new, LIVE)])
def test_a_replaced_file_is_swapped_in_once_and_the_old_model_freed(watcher, files, replace):
    old, new = weakref.ref(watcher.served.model), lists(load(files[1]))
    assert lists(old()) != new
    replace(files[1])
    assert settle(watcher) == settle(watcher) == (2, False, new)
    assert old() is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: LIVE.write_bytes(b""),
        lambda whole: LIVE.write_bytes(whole[: len(whole) // 2]),
        lambda whole: LIVE.write_bytes(bytes(len(whole))),
        lambda whole: LIVE.unlink(),
    ],
    ids=["emptied", "half-written", "zeroed", "deleted"],
)
def test_the_old_model_outlives_its_files_damage_until_a_whole_file_comes(watcher, files, damage, caplog):
    damage(LIVE.read_bytes())
    assert settle(watcher) == settle(watcher) == (1, True, lists(load(files[0])))
    assert caplog.text.count("Model 1 is still being served.") == 1
    shutil.copy(files[1], LIVE)
    assert settle(watcher) == (2, False, lists(load(files[1])))


def test_one_wrong_byte_in_a_weight_is_noticed(watcher, files):
    whole = bytearray(LIVE.read_bytes())
    whole[whole.rindex(watcher.served.model.item_vectors().to_numpy()[3].tobytes())] ^= 1
    LIVE.write_bytes(whole)
    assert settle(watcher)[:2] == (1, True)


def test_a_file_that_is_still_growing_is_not_tried(watcher, files):
    for size in (10, 20, 30):
        LIVE.write_bytes(files[1].read_bytes()[:size])
        watcher.look()
    assert not watcher.stale


def test_a_model_that_fails_its_first_call_is_not_swapped_in(watcher, files, monkeypatch, caplog):
    shutil.copy(files[1], LIVE)
    monkeypatch.setattr(Recommender, "similar_items", lambda *_, **__: {}["private"])
    assert settle(watcher) == (1, True, lists(load(files[0])))
    assert caplog.messages == ["Loading raised KeyError. Model 1 is still being served."]


def test_a_folder_serves_its_newest_model(files):
    Path("saved").mkdir()
    shutil.copy(files[0], "saved/b.pth")
    watcher, older, newer = Watcher(Path("saved")), *(lists(load(file)) for file in files)
    shutil.copy(files[1], "saved/a.pth")
    assert settle(watcher) == (2, False, newer)
    shutil.copy(files[0], "saved/c.pth")
    assert settle(watcher) == (2, False, newer)
    Path("saved/d.pth").write_bytes(b"half")
    assert settle(watcher) == (2, True, newer)
    Path("saved/d.pth").unlink()
    Path("saved/a.pth").unlink()
    assert settle(watcher) == (3, False, older)


def test_a_folder_serves_only_the_model_that_is_named(files, trained):
    Path("saved").mkdir()
    shutil.copy(trained("UserKNN")[0], "saved/a.pth")
    watcher = Watcher(Path("saved"), model_class="UserKNN")
    load(files[1]).save("saved/b.pth")
    assert settle(watcher) == (1, False, lists(load("saved/a.pth")))
