"""UserKNN and GACF beside Surprise, LensKit and Cornac: same splits, 40 neighbours, one thread's CPU time.

python -m venv ~/peers && ~/peers/bin/pip install scikit-surprise lenskit cornac
python benchmarks/knn.py --peers=$HOME/peers/bin/python --data_path=DIR    (DIR holds ml-1m/)
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from recbole_guesr.neighbours.index import blocks
from recbole_guesr.training.configuration import configure
from recbole_guesr.training.run import prepare

# The number of users whose top 10 a peer computes; its time is scaled up to all users.
RANKED_USERS = {"Surprise": 10, "LensKit": 200, "LensKitImplicit": 200, "Cornac": 200}
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "LK_NUM_THREADS")
FIRST_CALL = """
import time, numpy as np, scipy.sparse, sys
from recbole_guesr.neighbours import partitioners, predictors, settings
given, start = settings.GACFSettings.model_validate_json(sys.argv[1]), time.process_time()
matrix = scipy.sparse.random_array((40, 30), density=0.5, format="csr", dtype=np.float32)
users = np.arange(30)
labels = partitioners.genetic(matrix, given, True, 0, lambda *_: None).labels
predictors.RatingPredictor(matrix, labels, given).predict(users, users)
predictors.ItemRanker(matrix, labels, given).scores(matrix[users], users)
print(time.process_time() - start)
"""


def last_line(command, **variables):
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1") | variables
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def timed(function, *arguments):
    start = process_time()
    return function(*arguments), process_time() - start


def top_ten_for_all(config, known, labels):
    """Index all of `known`, as the peers do, and rank each user's unseen items."""
    model, seen = config.model_class(config, known), known.pairs(known.inputs)
    model.labels = labels
    for block in blocks(model.n_users, model.n_items):
        users = torch.arange(block.start, block.stop)
        scores = model.full_sort_predict({"user_id": users}).view(len(users), -1)
        scores[seen[block].nonzero()] = -torch.inf
        scores.topk(10)


def measure_ours(name, given, loaders, ranks):
    config = configure({"model": name, "n_neighbours": 40, "rank_neighbours": 40, **given})
    training, _, test = (loader.dataset for loader in loaders)
    model = config.model_class(config, training)
    result = {"search": timed(model.fit_partition, lambda *_: None)[1]}
    model.observe(test.inputs)
    # The first call builds the matrix, the baseline and the index.
    predictions, result["total"] = timed(model.predict, test.inter_feat)
    result["mae"] = (predictions - test.inter_feat["rating"]).abs().mean().item()
    if ranks:
        result["rank"] = timed(top_ten_for_all, config, test, model.labels)[1]
    return result


def measure_split(given, peers, ranks, folder):
    loaders = prepare(configure({"model": "UserKNN", **given}))
    results = {name: measure_ours(name, given, loaders, ranks) for name in ("UserKNN", "GACF")}
    test, path = loaders[2].dataset, Path(folder, "split.npz")
    parts = {"known": test.inputs, "test": test.inter_feat}
    columns = ("user_id", "item_id", "rating")
    np.savez(path, **{part: np.column_stack([rows[key] for key in columns]) for part, rows in parts.items()})
    for name, users in RANKED_USERS.items():
        if ranks or name != "LensKitImplicit":
            result = last_line(
                [peers, Path(__file__).with_name("knn_peers.py"), name, path, str(users * ranks)]
            )
            results[name] = result | {"total": result["fit"] + result.get("predict", np.nan)}
    return pd.DataFrame(results).T


def print_table(small, large):
    def cell(table, name, column, digits):
        value = table[column].get(name, np.nan)
        return "" if np.isnan(value) else f"{value:.{digits}f}"

    print("| Model | ML-100K MAE | Fit + predict | ML-1M MAE | Fit + predict | ML-1M top 10 for all |")
    print("|---|---|---|---|---|---|")
    for name in large.index:
        cells = [cell(table, name, *form) for table in (small, large) for form in (("mae", 4), ("total", 2))]
        ranking = cell(large, name, "rank", 1) + ("*" if name in RANKED_USERS else "")
        print("|", " | ".join([name, *cells, ranking]), "|")
    print("\n\\* Scaled up from a sample of users: 10 for Surprise, 200 for the others.\n")
    print(f"GACF's search: {small.search.GACF:.1f} s on ML-100K, {large.search.GACF:.1f} s on ML-1M.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has the three peers installed")
    parser.add_argument("--data_path", required=True)
    options = parser.parse_args()
    torch.set_num_threads(1)
    config = configure({"model": "GACF", "generations": 0})
    tiny = json.dumps({key: config[key] for key in config.model_class.settings_class.model_fields})
    with TemporaryDirectory() as folder, threadpool_limits(1):
        cold, warm = (
            last_line([sys.executable, "-c", FIRST_CALL, tiny], NUMBA_CACHE_DIR=folder) for _ in range(2)
        )
        warm_up = {"dataset": "ml-100k"}
        measure_ours("UserKNN", warm_up, prepare(configure({"model": "UserKNN", **warm_up})), ranks=True)
        splits = [
            measure_split({"dataset": "ml-100k", "split_seed": seed}, options.peers, False, folder)
            for seed in range(1, 6)
        ]
        large = measure_split(
            {"dataset": "ml-1m", "data_path": options.data_path}, options.peers, True, folder
        )
    print_table(pd.concat(splits).groupby(level=0).mean(), large)
    print(f"The kernels' first call: {cold:.1f} s to compile, then {warm:.1f} s from the cache.")


if __name__ == "__main__":
    main()
