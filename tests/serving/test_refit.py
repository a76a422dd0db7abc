import json
from pathlib import Path

import pytest
import torch

from recbole_guesr import UserError, load, train
from recbole_guesr.cli import main
from recbole_guesr.training.trainer import RecordingTrainer
from tests.support import rows_of, write_dataset

QUICK = {"epochs": 3, "show_progress": False}


def test_refit_keeps_the_metrics_and_trains_on_every_target(sequences, monkeypatch):
    rows = rows_of(sequences)
    write_dataset(rows)
    plain = train("GUESR", "shop", **QUICK)
    targets, train_epoch = [], RecordingTrainer._train_epoch

    def counting(trainer, loader, *args, **kwargs):
        targets.append(loader.sample_size)
        return train_epoch(trainer, loader, *args, **kwargs)

    monkeypatch.setattr(RecordingTrainer, "_train_epoch", counting)
    monkeypatch.setattr(RecordingTrainer, "best_epoch", 2)
    record = train("GUESR", "shop", refit=True, checkpoint_dir="final", **QUICK)
    assert record["test_result"] == plain["test_result"]
    assert targets == [plain["train_targets"]] * 3 + [len(rows) - len(sequences)] * 2
    assert record["refit"] == {"epochs": 2, "rows": len(rows)}
    [path] = Path("final").glob("*.pth")
    assert json.loads(path.with_suffix(".json").read_text()) == record
    assert not load(path).recommend("u1").equals(load(plain["checkpoint"]).recommend("u1"))


@pytest.mark.parametrize("protocol", ["loo", "recbole"])
def test_a_held_out_item_is_learned_only_by_refitting(protocol, sequences):
    write_dataset(rows_of(sequences | {"rare": [f"r{number}" for number in range(10)]}))
    for refit, learned in ((False, 8), (True, 10)):
        model = load(train("UserKNN", "shop", protocol=protocol, refit=refit)["checkpoint"])
        assert model.similar_items([f"r{number}" for number in range(10)])["query"].nunique() == learned


@pytest.mark.parametrize("name", ["BPR", "GRU4Rec"])
def test_stock_models_refit_too(name, sequences):
    write_dataset(rows_of(sequences))
    records = [train(name, "shop", epochs=1, refit=refit) for refit in (False, True)]
    before, after = (
        torch.load(each["checkpoint"])["state_dict"]["item_embedding.weight"] for each in records
    )
    assert not torch.equal(before, after)


def test_a_model_that_cannot_refit_is_refused_before_training(sequences):
    write_dataset(rows_of(sequences))
    with pytest.raises(UserError, match="FM cannot be refitted"):
        train("FM", "shop", refit=True)
    assert not Path("saved").exists()


@pytest.mark.parametrize("name", ["yelp", "ml-100k"])
def test_three_commands_take_a_csv_to_recommendations_under_a_presets_name(name, capsys):
    rows = [f"c{user},p{(user + step) % 9},2024-05-0{step + 1}\n" for user in range(9) for step in range(5)]
    Path("orders.csv").write_text("customer_id,sku,date\n" + "".join(rows))
    Path("products.csv").write_text(
        "sku,category\n" + "".join(f"p{n},Home and garden {n % 3}\n" for n in range(9))
    )
    assert main(["convert", "orders.csv", "--items=products.csv", f"--dataset={name}"]) == 0
    assert main(["train", f"--dataset={name}", "--epochs=1", "--refit"]) == 0
    assert "all 45 rows" in capsys.readouterr().out
    assert main(["recommend", str(*Path("saved").glob("*.pth")), "--users=c0"]) == 0
    assert {line.split(",")[2] for line in capsys.readouterr().out.split()[1:]} == {"p5", "p6", "p7", "p8"}
