"""The GA paper's experiments on ML-100K, with convergence and error against cost. Means over random splits.

python benchmarks/gacf_experiments.py --output=docs/img

Writes the plots, and prints the tables of docs/gacf-experiments.md.
"""

import argparse
import math
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
import torch
from knn_plots import plot_all
from threadpoolctl import threadpool_limits

from recbole_guesr.neighbours.chromosome import pair_share
from recbole_guesr.training.configuration import configure
from recbole_guesr.training.run import prepare

MODELS = ("UserKNN", "KMeansCF", "PCAGAKM", "GACF")
NEIGHBOURS = range(5, 61, 5)
KMEANS_CLUSTERS = (3, 4, 8)
RANDOM = "Random search"


def fitted(given, training):
    """A trainer whose model has been partitioned, and the CPU seconds that took."""
    config = configure(given | {"topk": list(range(1, 21)), "metric_decimal_place": 6})
    model, start = config.model_class(config, training), process_time()
    model.fit_partition(lambda *_: None)
    return config.model_class.trainer_class(config, model), process_time() - start


def work_share(model):
    """The share of co-ratings (two users, one item) within a cluster: the work of the similarities."""
    matrix = model.training_matrix.tocoo()
    counts = pd.crosstab(matrix.col, model.labels.numpy()[matrix.row]).to_numpy()
    totals = counts.sum(axis=1)
    return (counts * (counts - 1)).sum() / (totals * (totals - 1)).sum()


def measure(name, given, loaders, sweep=()):
    """Test results at the default number of neighbours, then at each of `sweep` on the same partition."""
    trainer, seconds = fitted(given, loaders[0].dataset)
    model = trainer.model
    run = {
        "name": name,
        "variant": given.get("variant") or "default",
        "split": given["split_seed"],
        "clusters": int(model.labels.max()) + 1,
        "pairs": pair_share(trainer.summary()["cluster_sizes"]),
        "work": work_share(model),
        "seconds": seconds,
        "history": model.search_history.tolist(),
        **trainer.evaluate(loaders[2], load_best_model=False),
    }
    points = []
    for count in sweep:
        model.settings = model.settings.model_copy(update={"n_neighbours": count})
        points.append(run | {"neighbours": count} | trainer.evaluate(loaders[2], load_best_model=False))
    trainer.tensorboard.close()
    return run, points


def measure_split(given):
    """Rows for the runs (the paper's grid, then the study of cost) and for the sweep of neighbours."""
    loaders, runs, points = prepare(configure(given | {"model": "UserKNN"})), [], []
    for variant in ("paper", None):
        for name in MODELS:
            run, sweep = measure(name, given | {"model": name, "variant": variant}, loaders, NEIGHBOURS)
            runs.append(run | {"budget": "default"})
            points += sweep
    searches = {"GACF": {"model": "GACF"}, RANDOM: {"model": "GACF", "search": "random"}}
    runs.append(measure(RANDOM, given | searches[RANDOM], loaders)[0] | {"budget": "default"})
    for count in KMEANS_CLUSTERS:
        kmeans = measure("KMeansCF", given | {"model": "KMeansCF", "n_clusters": count}, loaders)[0]
        limit = {"max_pair_share": kmeans["pairs"]}
        rivals = [measure(name, given | search | limit, loaders)[0] for name, search in searches.items()]
        runs += [run | {"budget": f"as k-means, k = {count}"} for run in (kmeans, *rivals)]
    return runs, points


def print_table(runs, keys, columns):
    """Means over splits, and each row's MAE less GACF's on the same split, with its standard error."""
    print("|", " | ".join([keys[0].capitalize(), "Model", *columns, "MAE less GACF's"]), "|")
    print("|---" * (len(columns) + 3) + "|")
    for (group, name), rows in runs.groupby(keys, sort=False):
        reference = runs[(runs[keys[0]] == group) & (runs.name == "GACF")]
        gaps = rows.mae.to_numpy() - reference.mae.to_numpy()
        gap = (
            ""
            if name == "GACF"
            else f"{gaps.mean():+.4f} ± {np.std(gaps, ddof=1) / math.sqrt(len(gaps)):.4f}"
        )
        cells = [format(rows[column].mean(), form) for column, form in columns.values()]
        print("|", " | ".join([group, name, *cells, gap]), "|")
    print()


def report(runs, points, output):
    plot_all(runs, points, output)
    size, error = {"Clusters": ("clusters", ".1f"), "Pairs": ("pairs", ".0%")}, {"MAE": ("mae", ".4f")}
    paper = {
        "Eq. 5": ("usermae", ".4f"),
        "P@5": ("ratingprecision@5", ".4f"),
        "R@5": ("ratingrecall@5", ".4f"),
    }
    print_table(
        runs[(runs.budget == "default") & (runs.name != RANDOM)], ["variant", "name"], size | paper | error
    )
    cost = {"Co-ratings": ("work", ".0%")}
    print_table(runs[runs.variant == "default"], ["budget", "name"], size | cost | error)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("docs/img"))
    parser.add_argument(
        "--data_path", type=Path, help="a folder that holds ml-100k/; by default RecBole's copy"
    )
    parser.add_argument("--splits", type=int, default=5, choices=range(2, 101), metavar="N")
    options = parser.parse_args()
    given = {"dataset": "ml-100k"} | (
        {"data_path": str(options.data_path.resolve())} if options.data_path else {}
    )
    torch.set_num_threads(1)
    start = Path.cwd()
    with TemporaryDirectory() as folder, threadpool_limits(1):
        os.chdir(folder)  # RecBole's trainers make folders in the working directory
        splits = [
            measure_split(given | {"split_seed": seed, "seed": seed}) for seed in range(1, options.splits + 1)
        ]
        os.chdir(start)
    runs, points = (pd.DataFrame([row for split in splits for row in split[part]]) for part in (0, 1))
    report(runs, points, options.output)


if __name__ == "__main__":
    main()
