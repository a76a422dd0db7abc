import os
import sys
from pathlib import Path

import pytest
import torch
from recbole.config import Config

from recbole_guesr import UserError, register, train
from recbole_guesr.settings.literals import parse_value
from tests.support import config_for, rows_of, walks, write_dataset


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("tag", "2024-1", "2024-1"),
        ("tag", "print(1)", "print(1)"),
        ("dataset", "2024", "2024"),
        ("checkpoint_dir", "1e3", "1e3"),
        ("field_separator", "\\t", "\t"),
        ("learning_rate", "1e-3", 0.001),
        ("use_gpu", "false", False),
        ("val_interval", "None", None),
        ("topk", "5,10", [5, 10]),
        ("metrics", "[Recall, NDCG]", ["Recall", "NDCG"]),
        ("val_interval", "{rating: '[3,inf)'}", {"rating": "[3,inf)"}),
        ("user_inter_num_interval", "[5,inf)", "[5,inf)"),
        ("user_inter_num_interval", "(5,10)", (5, 10)),
    ],
)
def test_values_are_literals(key, text, value):
    assert parse_value(key, text) == value


def test_recboles_own_config_does_not_evaluate_flags(monkeypatch):
    register()
    monkeypatch.setattr(sys, "argv", ["script", "--tag=2024-1"])
    assert Config("BPR", "shop")["tag"] == "2024-1"


def test_train_ignores_the_programs_arguments(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", "--epochs=7"])
    assert config_for("BPR")["epochs"] == 300


def test_flags_outrank_files_and_files_outrank_the_variant_and_presets():
    write_dataset(rows_of(walks()), "ml-1m")
    Path("a.yaml").write_text(
        "epochs: 9\ntopk: [3]\nvalid_metric: ndcg@3\nval_interval: ~\nseed: 1\nloss_type: CE"
    )
    Path("b.yaml").write_text("seed: 2\nlearning_rate: 1e-4")
    assert config_for("GUESR", variant="paper")["loss_type"] != "CE"
    settings = train("GUESR", "ml-1m", variant="paper", config_files=["a.yaml", "b.yaml"], epochs=1)[
        "settings"
    ]
    chosen = [
        settings[key] for key in ("epochs", "seed", "learning_rate", "topk", "val_interval", "loss_type")
    ]
    assert chosen == [1, 2, 1e-4, [3], None, "CE"]


def test_partial_eval_args_keep_the_default_split():
    config = config_for("BPR", eval_args={"mode": "uni10"})
    assert config["protocol"] == "custom"
    assert (config["eval_args"]["split"], config["eval_args"]["order"]) == ({"LS": "valid_and_test"}, "TO")


def test_other_kinds_of_model_keep_recboles_protocol():
    assert config_for("DeepFM", "ml-100k")["protocol"] == "recbole"
    with pytest.raises(UserError, match="--protocol=recbole only"):
        config_for("DeepFM", "ml-100k", protocol="loo")


@pytest.mark.parametrize("settings", [{}, {"data_path": "dataset"}])
def test_a_users_own_ml_100k_wins_over_recboles_copy(settings):
    write_dataset(rows_of(walks()), "ml-100k")
    assert train("Pop", "ml-100k", **settings)["split"]["users"] == 40


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("GUESR", {"topk": "auto"}, "topk='auto'"),
        ("SASRec", {"MAX_ITEM_LIST_LENGTH": "auto"}, "MAX_ITEM_LIST_LENGTH='auto'"),
        ("SASRec", {"variant": "one-pass", "n_negatives": 0}, "n_negatives=0"),
        ("SASRec", {"variant": "onepass"}, "Its variants are one-pass"),
        ("GUESR", {"pre_model_path": "x"}, r"Unknown setting 'pre_model_path' for GUESR.$"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_data_is_read(model, settings, message):
    with pytest.raises(UserError, match=message):
        config_for(model, "absent", **settings)


def test_a_model_that_needs_labels_says_how_to_make_them():
    write_dataset(rows_of(walks()))
    with pytest.raises(UserError, match=r"has no label column.*--threshold"):
        train("FM", "shop")
    assert list(train("FM", "shop", threshold={"rating": 4}, epochs=1)["test_result"]) == ["auc", "logloss"]


@pytest.mark.parametrize("model", ["Pop", "ItemKNN"])
def test_models_that_only_count_run_where_one_user_has_every_item(model):
    write_dataset(rows_of({"all": "abcabc", "some": "abc"}))
    assert train(model, "shop", exclude_seen=True)["test_result"]["recall@10"] == 0.5


def test_use_gpu_and_visible_devices_are_respected(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    assert config_for("BPR", use_gpu=False)["device"] == torch.device("cpu")
    assert config_for("BPR", gpu_id="")["device"] == torch.device("cpu")
    assert config_for("BPR", gpu_id=1)["device"] == torch.device("cuda", 1)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2,3"
    with pytest.raises(UserError, match="2 GPUs are visible"):
        config_for("BPR", gpu_id=2)
