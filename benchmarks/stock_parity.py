"""Check that `protocol=recbole` gives the numbers of unpatched RecBole on the libraries it was written for.

    python -m venv old
    old/bin/pip install torch==X
    old/bin/pip install recbole==1.2.1 'numpy==1.26.*' 'pandas==2.2.*' 'scipy==1.12.*' 'setuptools<81'
    python benchmarks/stock_parity.py --stock_python=old/bin/python

X is the torch version of this environment. The models are small and train for one epoch on ML-100K.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from recbole_guesr import register, train

COMMON = {"epochs": 1, "metric_decimal_place": 6, "show_progress": False, "use_gpu": False, "state": "error"}
SEQUENTIAL = {"MAX_ITEM_LIST_LENGTH": 5, "train_neg_sample_args": None, "learning_rate": 0.01}
TRANSFORMER = SEQUENTIAL | {"hidden_size": 16, "inner_size": 16, "n_layers": 1}
MODELS = {
    "Pop": {},
    # Every item is kept as a neighbour: numpy versions break ties for the k-th place differently.
    "ItemKNN": {"k": 2000},
    "BPR": {},
    "LightGCN": {},
    "GRU4Rec": SEQUENTIAL | {"embedding_size": 16, "hidden_size": 16},
    "Caser": SEQUENTIAL | {"embedding_size": 16},
    "SRGNN": SEQUENTIAL | {"embedding_size": 16},
    "SASRec": TRANSFORMER,
    "GCSAN": TRANSFORMER,
    "BERT4Rec": TRANSFORMER,
}
STOCK_PROGRAM = """
import json, sys
from recbole.quick_start import run_recbole
runs, sys.argv = json.loads(sys.argv[1]), [""]
results = {model: run_recbole(model, "ml-100k", config_dict=settings) for model, settings in runs.items()}
with open("stock.json", "w") as file:
    json.dump(results, file)
"""


def stock_results(python, runs):
    # Unpatched RecBole cannot reload its own checkpoints weights-only.
    environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    subprocess.run(
        [python, "-W", "ignore", "-c", STOCK_PROGRAM, json.dumps(runs)], env=environment, check=True
    )
    return json.loads(Path("stock.json").read_text(encoding="utf-8"))


def our_result(model, settings):
    if model != "BERT4Rec":
        return train(model, "ml-100k", **settings)
    # RecBole's script counts FLOPs on one masked row, which shifts BERT4Rec's random masks. `train` does not.
    register()
    from recbole.quick_start import run_recbole

    sys.argv = [""]
    return run_recbole(model, "ml-100k", config_dict=settings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stock_python", required=True, type=lambda path: Path(path).absolute())
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    runs = {model: COMMON | MODELS[model] for model in options.models}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        stock = stock_results(options.stock_python, runs)
        ours = {model: our_result(model, own | {"protocol": "recbole"}) for model, own in runs.items()}
    print("| Model | Stock NDCG@10 | Ours | All validation and test metrics equal |\n|---|---:|---:|---|")
    equal = {}
    for model in runs:
        equal[model] = all(
            ours[model][key] == stock[model][key] for key in ("best_valid_result", "test_result")
        )
        scores = " | ".join(f"{side[model]['test_result']['ndcg@10']:.6f}" for side in (stock, ours))
        print(f"| {model} | {scores} | {'yes' if equal[model] else 'NO'} |")
    sys.exit(not all(equal.values()))


if __name__ == "__main__":
    main()
