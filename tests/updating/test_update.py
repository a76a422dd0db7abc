import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from recbole_guesr import UserError, load
from recbole_guesr.cli import main
from recbole_guesr.evidence.counts import Counts
from recbole_guesr.serving.archive import read_archive
from recbole_guesr.serving.saving import write_model_file
from recbole_guesr.updating.update import updated

FORMAT_1 = Path(__file__).parents[1] / "serving" / "format-1"


def rows_in(model):
    file = model._file
    rows = file.rows()
    users, items = np.array(file.user_ids)[rows.users - 1], np.array(file.item_ids)[rows.items - 1]
    return list(zip(users.tolist(), items.tolist(), rows.times.tolist(), strict=True))


def history(model, user):
    return [item for owner, item, _ in rows_in(model) if owner == user]


def lists(model):
    return pd.concat(model.recommend_all(), ignore_index=True)


def frame(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@pytest.mark.parametrize(
    "name", ["GUESR", "GUESR:no-evidence", "KMeansCF", "OwnItems", "SASRec:one-pass", "BPR"]
)
def test_an_updated_model_has_every_row_and_serves_its_new_users_after_saving(saved, shop, name):
    early, late, items = shop
    old = load(saved(name))
    before = lists(old)
    new = old.update(late, items)
    new.save("new.pth")
    assert sorted(rows_in(new)) == sorted(pd.concat([early, late]).itertuples(index=False, name=None))
    assert_frame_equal(lists(load("new.pth")), lists(new))
    assert set(lists(new)["query"]) == {*early.user, *late.user}
    assert_frame_equal(lists(old), before)


def test_counts_equal_those_counted_from_all_the_rows(model, shop):
    new = model.update(shop[1])._file
    counted, expected = new.reranker.counts, Counts.of(new.rows(), new.catalogue(), visits=True)
    by_number = new.reranker.numbers
    assert counted.end == shop[1].time.max()
    assert counted.rows[by_number].tolist() == expected.rows.tolist()
    assert counted.popular_now[by_number] == pytest.approx(expected.popular_now)


def test_old_ids_keep_their_vectors_and_a_new_item_gets_the_mean_of_its_neighbours(model):
    new = model.update(frame(("x", "i9", 1_725_000_000), ("x", "fresh", 1_725_000_001)))
    n = model._file.n_with_rows
    assert new.user_ids == [*model.user_ids, "x"]
    assert_frame_equal(new.item_vectors()[:n], model.item_vectors()[:n])
    assert torch.equal(new._file.model["users"], torch.cat([model._file.model["users"], torch.zeros(1, 8)]))
    assert new.item_vectors().loc["fresh"].tolist() == pytest.approx(new.item_vectors().loc["i9"].tolist())
    assert new.graph_neighbours("fresh").item_id.tolist() == ["i9"]


def test_a_new_user_of_a_knn_model_is_a_neighbour(saved):
    rows = frame(("x", "i9", 1_725_000_000), ("x", "fresh", 1_725_000_001), ("y", "fresh", 1_725_000_002))
    assert load(saved("UserKNN")).update(rows).recommend("y", k=1, exclude_seen=True).item_id.tolist() == [
        "i9"
    ]


def test_many_updates_that_overlap_equal_one(model, shop):
    late, daily = shop[1], model
    for start in range(1_724_000_000, 1_730_000_000, 1_000_000):
        daily = daily.update(late[late.time.between(start - 500_000, start + 1_000_000)])
    once = model.update(late)
    assert rows_in(daily) == rows_in(once)
    assert_frame_equal(lists(daily), lists(once), check_exact=True)


@pytest.mark.parametrize("epochs", [0, 1])
def test_the_same_table_twice_changes_nothing(model, shop, epochs):
    once = model.update(*shop[1:], epochs=epochs)
    assert once.update(*shop[1:], epochs=epochs)._file is once._file
    assert once.update(shop[0])._file is once._file


def test_epochs_with_no_table_always_train(model):
    assert not model.update(epochs=1).item_vectors().equals(model.item_vectors())


def test_a_table_may_hold_a_row_twice_and_a_late_row_falls_into_time_order(model):
    rows = [("u5", "i1", 1_725_000_000), ("u5", "i1", 1_725_000_000), ("u5", "i2", 1_600_000_000)]
    expected = ["i2", *history(model, "u5"), "i1", "i1"]
    assert history(model.update(frame(*rows)), "u5") == expected
    assert history(model.update(frame(rows[0])).update(frame(*rows)), "u5") == expected


def test_an_item_table_alone_adds_and_changes_items_and_its_empty_cells_change_nothing(model):
    items = pd.DataFrame({"item": ["i9", "kite"], "title": ["Renamed", "thing 9"], "categories": ["", "c9"]})
    new = model.update(items=items)
    found = new.recommend("u5", allow=["i9", "kite"], details=True).sort_values("item_id")
    assert found.title.tolist() == ["Renamed", "thing 9"]
    assert [list(each) for each in found.categories] == [["c9"], ["c9"]]
    assert rows_in(new) == rows_in(model)


@pytest.mark.parametrize("name", ["GUESR", "SASRec:one-pass"])
def test_epochs_go_on_from_the_saved_weights_and_learn_the_new_rows(saved, shop, name):
    old = load(saved(name))
    old.update(shop[1], epochs=1).update(frame(("x", "y", 1_731_000_000)), epochs=1).save("new.pth")
    new = load("new.pth")
    before, after = (each._file.weights["item_embedding.weight"] for each in (old, new))
    assert len(after) == 1 + len({*shop[0].item, *shop[1].item, "y"})
    assert 0.7 < torch.cosine_similarity(before.flatten(), after[: len(before)].flatten(), dim=0) < 0.9999
    assert new._file.trained.all()
    assert len(new.recommend("x")) == 10
    assert [path.name for path in Path().iterdir()] == ["new.pth"]


@pytest.mark.parametrize(("name", "epochs"), [("GUESR", 0), ("GUESR", 1), ("KMeansCF", 0), ("OwnItems", 0)])
def test_a_forgotten_user_leaves_no_trace_in_the_file(saved, shop, name, epochs):
    old, theirs = load(saved(name)), shop[0][shop[0].user == "private-person"]
    old.update(frame(("private-person", "i1", 1_725_000_000)), forget="private-person", epochs=epochs).save(
        "new.pth"
    )
    traces = [b"private-", *(np.int64(time).tobytes() for time in [*theirs.time, 1_725_000_000])]
    if name == "GUESR":
        vector = old._file.weights["user_embedding.weight"][1 + old.user_ids.index("private-person")]
        traces.append(vector.numpy().tobytes())
    assert sum(trace in Path(saved(name)).read_bytes() for trace in traces) == len(traces) - 1
    assert [trace for trace in traces if trace in Path("new.pth").read_bytes()] == []
    new = load("new.pth")
    assert rows_in(new) == [row for row in rows_in(old) if row[0] != "private-person"]
    assert "private-search" not in new._file.catalogue().ids
    checkpoint = read_archive(Path("new.pth"))
    assert list(checkpoint) == ["config", "state_dict", "other_parameter"]
    assert list(checkpoint["other_parameter"]) == ["model_file", "evidence"]


def test_forgetting_a_user_leaves_the_networks_lists_for_the_others(saved):
    old = load(saved("GUESR:no-evidence"))
    new = old.update(forget=["private-person"])
    assert_frame_equal(new.recommend(new.user_ids), old.recommend(new.user_ids, exclude="private-search"))


def test_a_forgotten_users_rows_bring_them_back_unless_they_are_forgotten_again(model, shop):
    without = model.update(forget="u5")
    assert sorted(history(without.update(shop[0]), "u5")) == sorted(history(model, "u5"))
    assert without.update(shop[0], forget="u5")._file is without._file


def test_forgetting_an_unknown_user_warns(model):
    with pytest.warns(UserWarning, match="no user 'nobody' to forget"):
        assert model.update(forget="nobody")._file is model._file


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("GUESR", {}, "nothing to do"),
        ("GUESR", {"epochs": -1}, "whole number"),
        ("GUESR", {"forget": "u5", "wher": "x"}, "no option 'wher'"),
        ("KMeansCF", {"epochs": 1}, "no weights to train"),
        ("BPR", {"epochs": 1}, "only GUESR and the one-pass models"),
        ("SASRec:one-pass", {"forget": "u5"}, "cannot forget"),
    ],
)
def test_what_cannot_work_is_refused(saved, name, arguments, message):
    with pytest.raises(UserError, match=message):
        load(saved(name)).update(**arguments)


def test_forgetting_everyone_is_refused(model):
    with pytest.raises(UserError, match="every user"):
        model.update(forget=model.user_ids)


@pytest.mark.parametrize("name", ["GUESR", "GACF"])
def test_a_file_of_format_1_takes_new_rows_after_its_own(name):
    old = load(FORMAT_1 / f"{name}.pth")
    user, item = old.user_ids[0], old.item_ids[3]
    rows = frame((user, "fresh", 20), (user, item, 10))
    old.update(rows, epochs=int(name == "GUESR")).save("new.pth")
    assert history(load("new.pth").update(rows), user) == [*history(old, user), item, "fresh"]


def test_recbole_refuses_an_updated_file_and_says_why(model):
    from recbole.quick_start import load_data_and_model

    model.update(forget="u5").save("new.pth")
    with pytest.raises(UserError, match=r"Use recbole_guesr\.load"):
        load_data_and_model("new.pth")


def test_the_command_replaces_its_own_private_model_and_imports_no_recbole(model, shop):
    model.save("live.pth")
    Path("live.pth").chmod(0o600)
    Path(".live.pth.0123abcd.part").write_text("left by a killed run")
    shop[1].to_csv("new.csv", index=False)
    Path("leavers.txt").write_text("u5\n")
    arguments = [
        "update",
        "live.pth",
        "new.csv",
        "--forget=u6",
        "--forget_file=leavers.txt",
        "--output=live.pth",
    ]
    code = f"import sys, recbole_guesr.cli as cli; cli.main({arguments}); print('recbole' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Users forgotten: 2\n" in printed
    assert printed.endswith("False\n")
    assert_frame_equal(lists(load("live.pth")), lists(model.update(shop[1], forget=["u5", "u6"])))
    assert Path("live.pth").stat().st_mode & 0o777 == 0o600
    assert list(Path().glob(".live*")) == []


def test_a_failure_while_writing_leaves_the_old_model_whole(model, monkeypatch, capsys):
    def fill_the_disk(_state, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    model.save("live.pth")
    before = Path("live.pth").read_bytes()
    monkeypatch.setattr(torch, "save", fill_the_disk)
    assert main(["update", "live.pth", "--forget=u5", "--output=live.pth"]) == 2
    assert "No space left on device" in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"live.pth": before}


def test_the_output_cannot_be_a_table(saved, capsys):
    assert main(["update", saved("GUESR"), "new.csv", "--output=new.csv"]) == 2
    assert "ends in .pth" in capsys.readouterr().err


def test_the_command_leaves_a_model_that_has_every_row_untouched(model, shop):
    model.save("live.pth")
    before = Path("live.pth").read_bytes()
    shop[0].to_csv("old.csv", index=False)
    assert main(["update", "live.pth", "old.csv", "--output=live.pth"]) == 0
    assert Path("live.pth").read_bytes() == before


def test_an_update_does_not_undo_one_that_ended_while_it_ran(model, monkeypatch, capsys):
    def interrupted(file, *arguments, **options):
        write_model_file(updated(file, forget="u6").file, Path("live.pth"))
        return updated(file, *arguments, **options)

    model.save("live.pth")
    monkeypatch.setattr("recbole_guesr.updating.update.updated", interrupted)
    assert main(["update", "live.pth", "--forget=u5", "--output=live.pth"]) == 2
    assert "Something else replaced live.pth" in capsys.readouterr().err
    assert "u6" not in load("live.pth").user_ids


def test_a_standing_list_of_leavers_is_not_logged_and_a_lost_lineage_is(model, capsys):
    model.save("first.pth")
    model.save("live.pth")
    Path("leavers.txt").write_text("u5\ngone-long-ago\n")
    assert main(["update", "first.pth", "--forget_file=leavers.txt", "--output=live.pth"]) == 0
    printed = capsys.readouterr()
    assert "gone-long-ago" not in printed.out + printed.err
    assert "this model lacks 1" in printed.err
    assert "Earlier updates of live.pth are not carried over" in printed.err
