"""The epochs that RePlay's SASRec needs for its best validation NDCG@10, and that GUESR needs to match it.

    python -m venv ~/replay && ~/replay/bin/pip install 'replay-rec[torch]'
    python benchmarks/replay_race.py --replay=$HOME/replay/bin/python --data_path=DIR

`step.py` measures the training rate on each side.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import numpy as np

# GUESR's network at the peers' width, with items embedded by id. ML-1M's default is larger.
NETWORK = {"evidence": False, "attribute_weight": 0.0, "eval_step": 1}
DENSE = {
    "hidden_size": 64,
    "inner_size": 128,
    "n_layers": 2,
    "hidden_dropout_prob": 0.1,
    "MAX_ITEM_LIST_LENGTH": 64,
}


def unfiltered(dataset, data_path, **settings):
    from recbole_guesr.training.configuration import configure

    source = {"dataset": dataset, "data_path": data_path, "val_interval": None}
    return configure(source | NETWORK | (DENSE if dataset == "ml-1m" else {}) | settings)


def start_replay(python, loaders, part, threads):
    """Hand RePlay the training and validation rows of our split, with users and items counted from 0."""
    train, valid = loaders[0].dataset, loaders[1].dataset
    items, offsets = train.histories()
    targets = valid.inter_feat[valid.iid_field].numpy()
    assert np.array_equal(valid.inter_feat[valid.uid_field], np.arange(1, train.user_num))
    np.savez(
        "split.npz", items=items - 1, offsets=offsets[1:], targets=targets - 1, n_items=train.item_num - 1
    )
    command = [python, Path(__file__).resolve().with_name("replay_peer.py"), "split.npz", part]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    return subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, text=True)


def epochs_to_match(config, loaders, score):
    from recbole.utils import init_seed

    from recbole_guesr.training.trainer import recording_trainer

    init_seed(config["seed"], config["reproducibility"])
    trainer = recording_trainer(config, config.model_class(config, loaders[0].dataset).to(config["device"]))
    for epoch in range(config["epochs"]):
        trainer._train_epoch(loaders[0], epoch)
        if trainer.evaluate(loaders[1], load_best_model=False)["ndcg@10"] >= score:
            return epoch + 1
    return "never"


def main():
    from recbole_guesr.training.run import prepare

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replay", required=True, type=os.path.abspath)
    parser.add_argument("--data_path", required=True, type=os.path.abspath)
    parser.add_argument("--datasets", nargs="+", default=["sports", "ml-1m"])
    options = parser.parse_args()
    print("| Data | RePlay's best | Its epochs | GUESR's epochs to match it |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for dataset in options.datasets:
            config = unfiltered(dataset, options.data_path)
            loaders = prepare(config)
            curve, _ = start_replay(options.replay, loaders, "curve", 1).communicate()
            epoch, best = max(json.loads(curve), key=lambda point: point[1])
            print(
                f"| {dataset} | {best:.4f} | {epoch} | {epochs_to_match(config, loaders, best)} |", flush=True
            )


if __name__ == "__main__":
    main()
