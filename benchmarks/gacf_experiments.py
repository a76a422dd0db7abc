"""The GA paper's experiments on ML-100K, and the search's convergence. Means over random splits.

python benchmarks/gacf_experiments.py --output=docs/img

Writes the plots, and prints the first table of docs/results/gacf-experiments.md.
"""

import argparse
import math
import os
from pathlib import Path
from tempfile import TemporaryDirectory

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
RANDOM = "Random search"
FIRST_SEED = 101  # the defaults were chosen on the validation rows of lower seeds
COLUMNS = {
    "Clusters": ("clusters", ".1f"),
    "Pairs": ("pairs", ".0%"),
    "Eq. 5": ("usermae", ".4f"),
    "P@5": ("ratingprecision@5", ".4f"),
    "R@5": ("ratingrecall@5", ".4f"),
    "MAE": ("mae", ".4f"),
}


def measure(name, given, loaders, sweep=()):
    """Test results at the default number of neighbours, then at each of `sweep` on the same partition."""
    config = configure(given | {"topk": list(range(1, 21)), "metric_decimal_place": 6})
    model = config.model_class(config, loaders[0].dataset)
    model.fit_partition(lambda *_: None)
    trainer = model.trainer_class(config, model)
    run = {
        "name": name,
        "variant": given.get("variant") or "default",
        "split": given["split_seed"],
        "clusters": int(model.labels.max()) + 1,
        "pairs": pair_share(trainer.summary()["cluster_sizes"]),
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
    """Rows for the runs (the paper's grid, then random search) and for the sweep of neighbours."""
    loaders, runs, points = prepare(configure(given | {"model": "UserKNN"})), [], []
    for variant in ("paper", None):
        for name in MODELS:
            run, sweep = measure(name, given | {"model": name, "variant": variant}, loaders, NEIGHBOURS)
            runs.append(run)
            points += sweep
    runs.append(measure(RANDOM, given | {"model": "GACF", "search": "random"}, loaders)[0])
    return runs, points


def paired_gap(rows, reference):
    """The mean difference of MAE on the same split, with its standard error."""
    gaps = rows.mae.to_numpy() - reference.mae.to_numpy()
    return f"{gaps.mean():+.4f} ± {np.std(gaps, ddof=1) / math.sqrt(len(gaps)):.4f}"


def print_table(runs):
    print("|", " | ".join(["Variant", "Model", *COLUMNS, "MAE less GACF's"]), "|")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for (variant, name), rows in runs.groupby(["variant", "name"], sort=False):
        reference = runs[(runs.variant == variant) & (runs.name == "GACF")]
        gap = "" if name == "GACF" else paired_gap(rows, reference)
        cells = [format(rows[column].mean(), form) for column, form in COLUMNS.values()]
        print("|", " | ".join([variant, name, *cells, gap]), "|")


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
        seeds = range(FIRST_SEED, FIRST_SEED + options.splits)
        splits = [measure_split(given | {"split_seed": seed, "seed": seed}) for seed in seeds]
        os.chdir(start)
    runs, points = (pd.DataFrame([row for split in splits for row in split[part]]) for part in (0, 1))
    print_table(runs[runs.name != RANDOM])
    plot_all(runs, points, options.output)


if __name__ == "__main__":
    main()
