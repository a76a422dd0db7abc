import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

from recbole_guesr import UserError, load, register, train
from recbole_guesr.serving import archive
from recbole_guesr.serving.model_file import read_model_file
from tests.support import rows_of, write_dataset

FORMAT_1 = Path(__file__).with_name("format-1")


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


UNCHANGED = """
import os, pickle, random, sys, warnings, numpy, pandas, torch, recbole_guesr
def state():
    streams = pickle.dumps((random.getstate(), numpy.random.get_state(), torch.get_rng_state().numpy()))
    shared = torch.serialization.get_safe_globals(), list(warnings.filters), dict(os.environ)
    return streams, shared, hasattr(numpy, "float_"), torch.get_num_threads(), torch.is_grad_enabled()
before = state()
for path in sys.argv[1:]:
    recbole_guesr.load(path).recommend("u1")
    assert state() == before, path
assert not {"recbole", "sklearn"} & set(sys.modules)
"""


def test_loading_imports_no_recbole_and_changes_nothing_in_the_process(trained):
    paths = trained("GUESR")[0], trained("PCTM")[0], FORMAT_1 / "GUESR.pth", FORMAT_1 / "GACF.pth"
    subprocess.run([sys.executable, "-c", UNCHANGED, *paths], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be replaced there")
def test_large_arrays_are_mapped_and_outlive_the_files_replacement():
    large = torch.arange(archive.SMALLEST_MAPPED // 2, dtype=torch.int32).view(-1, 4)
    tensors = {
        "large": large,
        "view": large[5:, 1::2],
        "small": torch.ones(3).bfloat16(),
        "no": torch.ones(0, 2),
    }
    torch.save(tensors, "a.pth")
    read = archive.read_archive(Path("a.pth"))
    assert {name for name, each in read.items() if not each.untyped_storage().resizable()} == {
        "large",
        "view",
    }
    Path("a.pth").unlink()
    torch.testing.assert_close(read, tensors, rtol=0, atol=0)


def test_the_file_keeps_titles_categories_exact_times_and_items_without_rows(sequences):
    rows = rows_of(sequences)
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"])
    table = pd.DataFrame(
        {"item_id": ["new", "i3"], "title": ["Café au lait", "Three"], "genres": ["a|b", "b"]}
    )
    path = Path(train("UserKNN", frame, items=table, protocol="loo")["checkpoint"])
    data = read_model_file(path).data()
    stored, items = data.interactions, data.catalogue
    described = dict(zip(items.ids, zip(items.titles, items.categories, strict=True), strict=True))
    assert [described[each] for each in ("new", "i3", "i4")] == [
        ("Café au lait", ("a", "b")),
        ("Three", ("b",)),
        ("", ()),
    ]
    assert load(path).item_ids == items.ids[:-1]
    columns = zip(stored.users, stored.items, stored.ratings, stored.times.tolist(), strict=True)
    found = [(stored.user_ids[user - 1], items.ids[item - 1], *rest) for user, item, *rest in columns]
    assert found == sorted(rows, key=lambda row: row[0])


def test_a_format_1_file_offers_what_it_holds():
    model = load(FORMAT_1 / "GUESR-repeats.pth")
    assert (model.exclude_seen, model.settings["n_layers"]) == (False, 1)
    assert model.item_vectors().shape == (20, 8)
    with pytest.warns(UserWarning, match="popular now"):
        assert len(model.recommend(history=[], k=3)) == 3
    with pytest.raises(UserError, match="needs the rows' times"):
        model.recommend("u1", at="2030-01-01")
    assert set(model.graph_neighbours("i5", 2)["item_id"]) == {"i4", "i6"}
    with pytest.raises(UserError, match="holds no buckets"):
        model.item_buckets()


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
    kept = FORMAT_1 / name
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
