import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from recbole_guesr import UserError, train
from recbole_guesr.cli import main
from recbole_guesr.cli.options import parse_settings
from tests.support import rows_of, walks, write_dataset

SCRIPT = Path(__file__).parents[2] / "run_recbole_guesr.py"


def test_the_script_prints_results_and_saves_a_model_with_its_record():
    sequences = walks()
    write_dataset(rows_of(sequences))
    command = [
        sys.executable,
        SCRIPT,
        "--model=GUESR",
        "--dataset",
        "shop",
        "--epochs",
        "2",
        "--checkpoint_dir=out",
    ]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    record_file, model_file, _ = sorted(Path("out").glob("GUESR*"))
    assert record_file.with_suffix(".pth") == model_file
    record = json.loads(record_file.read_text())
    assert [record[key] for key in ("model", "dataset", "protocol")] == ["GUESR", "shop", "loo"]
    assert record["train_targets"] == sum(len(items) - 3 for items in sequences.values())
    assert len(record["epoch_seconds"]) == record["settings"]["epochs"] == 2
    assert record["versions"]["recbole"] == version("recbole")
    assert (
        f"{record['best_valid_result']['ndcg@10']:9.4f}{record['test_result']['ndcg@10']:9.4f}"
        in finished.stdout
    )
    assert "Epoch 2" in finished.stderr
    assert "Epoch 2" not in finished.stdout
    assert "Warning" not in finished.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--learning_rte=0.1", "Did you mean 'learning_rate'"),
        ("--model=guesr", "Did you mean 'GUESR'"),
        ("--model=sasrec", "Did you mean 'SASRec'"),
        ("--dataset=shpo", "Did you mean 'shop'"),
        ("--dataset=empty", "empty.inter is missing"),
        ("--config_files=none.yaml", "Cannot read the settings file none.yaml"),
        ("--config_files=broken.yaml", "broken.yaml is not valid YAML"),
        ("--config_files=typo.yaml", "Did you mean 'epochs'"),
        ("--variant=papre", "Did you mean 'paper'"),
        ("--model=BPR --variant=paper", "It has none"),
        ("--protocol=last", "Unknown protocol 'last'"),
        ("--protocol=ratings", "predicts no ratings"),
        ("--protocol=custom", "needs your own eval_args"),
        ("--protocol=loo --eval_args={'mode':'full'}", "both decide the split"),
        ("--protocol=recbole --exclude_seen=true", "does not apply"),
        ("--eval_args={'splt':1}", "eval_args"),
        ("--eval_args={'mode':'labeled'}", "Ranking metrics need mode full"),
        ("--epochs=0", "epochs=0: it should be greater than or equal to 1"),
        ("--model=BPR --epochs=auto", "epochs='auto'"),
        ("--epochs=1 --epochs=2", "given twice"),
        ("--learning_rate=-1", "learning_rate=-1"),
        ("--learner=adamm", "one of adam"),
        ("--exclude_seen=maybe", "true or false"),
        ("--MAX_ITEM_LIST_LENGTH=1000000", "less than or equal to"),
        ("--metrics=[Recal]", "Did you mean 'recall'"),
        ("--topk=5", "valid_metric=NDCG@10 is not measured"),
        ("--user_inter_num_interval=5", "such as [5,inf)"),
        ("--encoding=utf-99", "unknown encoding"),
        ("--n_heads=5", "n_heads"),
        ("--model=SASRec --hidden_dropout_prob=2", "from 0 to 1"),
        ("--model=BPR --embedding_size=0", "above 0"),
        ("--checkpoint_dir=typo.yaml/x", "Choose another --checkpoint_dir"),
        ("stray", "Unexpected argument 'stray'"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(flags, message, capsys):
    write_dataset(rows_of(walks()), "shop")
    Path("dataset/empty").mkdir()
    Path("dataset/empty/notes.txt").touch()
    Path("broken.yaml").write_text("a: [")
    Path("typo.yaml").write_text("epocs: 1")
    assert main(["train", "--dataset=shop", *flags.split()]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert message in output.err.splitlines()[-1]
    assert not list(Path().rglob("*.pth"))


def test_settings_take_both_forms():
    flags = ["--a=x=y", "--b", "-1", "--c", "--d="]
    assert parse_settings(flags) == {"a": "x=y", "b": "-1", "c": "true", "d": ""}


def test_a_loss_that_is_not_finite_stops_the_run():
    write_dataset(rows_of(walks()))
    with pytest.raises(UserError, match="not finite in epoch"):
        train("GRU4Rec", "shop", learning_rate=1e30, MAX_ITEM_LIST_LENGTH=3, epochs=20)


@pytest.mark.parametrize("protocol", ["loo", "time", "random", "recbole"])
@pytest.mark.parametrize("model", ["Pop", "BPR", "SASRec", "GUESR"])
def test_one_seed_gives_one_result_under_every_protocol(model, protocol):
    write_dataset(rows_of(walks(users=15)))
    first, second = (
        train(model, "shop", protocol=protocol, epochs=1, MAX_ITEM_LIST_LENGTH=3) for _ in range(2)
    )
    assert first["protocol"] == protocol
    assert first["test_result"] == second["test_result"]
