"""RecBole's own entry points, once the plugin is registered."""

import pickle
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.data import create_dataset
from recbole.data.dataset import Dataset
from recbole.model.general_recommender import BPR, LightGCN
from recbole.utils.case_study import full_sort_scores, full_sort_topk

from recbole_guesr import UserError, register, train
from tests.support import config_for, loaders_for, rows_of, walks, write_dataset, write_table


@pytest.fixture
def quick_start(monkeypatch):
    register()
    import recbole.quick_start

    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setattr("psutil.cpu_percent", lambda interval: 0.0)  # RecBole waits a second for it
    write_dataset(rows_of(walks()))
    return recbole.quick_start


@pytest.mark.parametrize("model", ["GUESR", "SASRec", "BPR", "ItemKNN", "Pop"])
def test_run_recbole_equals_train_and_its_checkpoint_loads(quick_start, model):
    settings = {"epochs": 2, "MAX_ITEM_LIST_LENGTH": 3, "show_progress": False}
    result = quick_start.run_recbole(model=model, dataset="shop", config_dict=settings)["test_result"]
    (checkpoint,) = Path("saved").glob("*.pth")
    assert result == train(model, "shop", **settings)["test_result"]

    _, loaded, _, _, _, test_data = quick_start.load_data_and_model(checkpoint)
    users = test_data.users[::-1].copy()
    top = full_sort_topk(users, loaded, test_data, k=10).indices
    hits = (top == test_data.dataset.inter_feat["item_id"].flip(0)[:, None]).any(dim=1)
    if model not in ("Pop", "ItemKNN"):  # their many ties may fall either way
        assert hits.float().mean().item() == pytest.approx(result["recall@10"], abs=1e-4)
    hidden = full_sort_scores(users, loaded, test_data).isinf().numpy()
    assert (hidden[:, 1:] == test_data.dataset.pairs(test_data.dataset.inputs)[users].toarray()[:, 1:]).all()


def test_a_new_process_loads_a_checkpoint_and_trains_with_no_warning(quick_start):
    checkpoint = train("GUESR", "shop", epochs=1)["checkpoint"]
    code = (
        "import recbole_guesr; recbole_guesr.register(); from recbole.quick_start import load_data_and_model;"
        f"print(type(load_data_and_model({checkpoint!r})[1]).__name__);"
        "recbole_guesr.train('LightGCN', 'shop', epochs=1)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split()[0] == "GUESR"
    assert "Warning" not in done.stderr


def test_weights_only_loading_stays_on(quick_start):
    torch.save({"config": Fraction(1, 2)}, "foreign.pth")
    with pytest.raises(pickle.UnpicklingError, match="Weights only"):
        quick_start.load_data_and_model("foreign.pth")


def test_registering_twice_patches_once():
    register()
    patched = Dataset._fill_nan
    register()
    assert Dataset._fill_nan is patched


def test_a_users_own_class_runs(quick_start):
    class Mine(BPR):
        pass

    settings = {"epochs": 1, "embedding_size": 64, "show_progress": False}
    result = quick_start.run_recbole(model=Mine, dataset="shop", config_dict=settings)
    assert result["test_result"] == train("BPR", "shop", **settings)["test_result"]


def test_runs_in_the_same_second_keep_their_own_files(quick_start, monkeypatch):
    monkeypatch.setattr("recbole_guesr.host.checkpoints.get_local_time", lambda: "now")
    names = {train("Pop", "shop")["checkpoint"] for _ in range(2)}
    assert len(names) == 2
    assert all("now" in name for name in names)


def test_a_one_epoch_model_is_saved_whatever_eval_step_is(quick_start):
    assert train("Pop", "shop", eval_step=5)["test_result"] == train("Pop", "shop")["test_result"]


def test_changed_data_is_never_read_from_a_cache(quick_start):
    caching = {"save_dataset": True, "save_dataloaders": True}
    train("Pop", "shop", **caching)
    write_dataset(rows_of(walks(users=11)))
    assert train("Pop", "shop", **caching)["split"]["users"] == 11


@pytest.mark.parametrize(("model", "variant"), [("GUESR", "no-evidence"), ("BPR", None)])
def test_case_study_ranks_from_the_training_loader_as_from_the_validation_loader(quick_start, model, variant):
    """A ranker would cross-fit the validation queries alone."""
    checkpoint = train(model, "shop", variant=variant, epochs=1)["checkpoint"]
    _, loaded, _, train_data, valid_data, _ = quick_start.load_data_and_model(checkpoint)
    lists = [
        full_sort_topk([3, 1], loaded, loader, k=5).indices.tolist() for loader in (train_data, valid_data)
    ]
    assert lists[0] == lists[1]


def test_case_study_under_recboles_protocol_names_the_loader_that_it_needs(quick_start):
    with pytest.raises(UserError, match="Give the validation or the test loader"):
        full_sort_topk([1], None, loaders_for("BPR", protocol="recbole")[0], k=5)


@pytest.mark.parametrize("build", [create_dataset, Dataset])
def test_side_features_are_filled_and_split(build):
    write_dataset(rows_of({"u": "abc"}))
    items = [("a", "x", 1, "p q"), ("b", "y", "", "q"), ("c", "x", 3, "r")]
    write_table("dataset/shop/shop.item", "item_id:token\tbrand:token\tprice:float\ttags:token_seq", items)
    features = build(config_for("BPR", load_col={"inter": [], "item": "*"})).item_feat
    assert features["brand"].tolist() == [0, 1, 2, 1]
    assert features["price"].tolist() == [2, 1, 2, 3]
    assert [tags.tolist() for tags in features["tags"]] == [[], [1, 2], [2], [3]]


def test_lightgcn_gets_its_whole_graph():
    write_dataset(rows_of(walks()))
    dataset = loaders_for("LightGCN")[0].dataset
    edges = LightGCN(dataset.config, dataset).norm_adj_matrix.coalesce().values()
    assert np.count_nonzero(edges) == 2 * dataset.pairs(dataset.inputs).nnz


def test_sequential_models_leave_anomaly_detection_off():
    config_for("SASRec")
    assert not torch.is_anomaly_enabled()
