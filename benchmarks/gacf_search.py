"""What the genetic search and the local step each add, at equal shares of pairs. Means over random splits.

python benchmarks/gacf_search.py --output=docs/img

On each split, k-means sets the share of pairs that every other method may compare.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from gacf_experiments import FIRST_SEED, paired_gap
from knn_plots import against_cost, save
from threadpoolctl import threadpool_limits

from recbole_guesr.neighbours import partitioners
from recbole_guesr.neighbours.chromosome import pair_share
from recbole_guesr.neighbours.local_step import move_users, useful_neighbours
from recbole_guesr.neighbours.matrix import rating_matrix
from recbole_guesr.neighbours.predictors import RatingPredictor
from recbole_guesr.neighbours.settings import GACFSettings, KMeansSettings
from recbole_guesr.training.configuration import configure
from recbole_guesr.training.run import prepare

GACF = "GA + local step"
MOST_CLUSTERS = 20  # the default of 10 would leave no choice of sizes at a tenth of the pairs
COLUMNS = {
    "Clusters": ("clusters", ".1f"),
    "Pairs": ("pairs", ".1%"),
    "Co-ratings": ("work", ".0%"),
    "Eq. 5": ("usermae", ".4f"),
    "MAE": ("mae", ".4f"),
}


def read_split(given):
    """The training matrix, the matrix that the test may see, and the test rows. Users count from 0."""
    training, _, test = (loader.dataset for loader in prepare(configure(given | {"model": "UserKNN"})))

    def columns(rows):
        return rows["user_id"].numpy() - 1, rows["item_id"].numpy(), rows["rating"].numpy()

    shape = (training.user_num - 1, training.item_num)
    matrices = (rating_matrix(*columns(each.inputs), shape) for each in (training, test))
    return *matrices, columns(test.inter_feat)


def partitions(matrix, links, n_clusters, seed):
    """Each method's labels [users], found from the training `matrix`."""

    def search(**changes):
        without_step = settings.model_copy(update=changes | {"local_rounds": 0})
        return partitioners.genetic(matrix, without_step, True, seed, lambda *_: None)

    def kmeans(count):
        return partitioners.kmeans(matrix, KMeansSettings(n_clusters=count), seed).labels

    found = {"K-means": kmeans(n_clusters)}
    share = pair_share(np.bincount(found["K-means"]))
    settings = GACFSettings(max_pair_share=share, max_clusters=MOST_CLUSTERS)
    genetic = search()
    drawn = search(search="random", patience=None, generations=len(genetic.history) - 1)
    found |= {"Random search": drawn.labels, "GA": genetic.labels}
    shuffled = np.random.default_rng(seed).permutation(matrix.shape[0])
    starts = found | {
        f"{MOST_CLUSTERS} k-means clusters": kmeans(MOST_CLUSTERS),
        f"{MOST_CLUSTERS} random groups": shuffled % MOST_CLUSTERS,
    }
    return found | {
        f"{name} + local step": move_users(labels, links, settings, np.random.default_rng(seed))
        for name, labels in starts.items()
    }


def measure(labels, training, known, test):
    users, items, ratings = test
    errors = np.abs(RatingPredictor(known, labels, GACFSettings()).predict(users, items) - ratings)
    raters = training.astype(bool).T @ np.eye(labels.max() + 1)[labels]  # [items, clusters]
    totals = raters.sum(axis=1)
    return {
        "clusters": len(set(labels)),
        "pairs": pair_share(np.bincount(labels)),
        "work": (raters * (raters - 1)).sum() / (totals * (totals - 1)).sum(),
        "usermae": pd.Series(errors).groupby(users).mean().mean(),
        "mae": errors.mean(),
    }


def measure_split(given, cluster_counts, seed):
    split = read_split(given | {"split_seed": seed})
    training = split[0]
    links = useful_neighbours(training, GACFSettings(), rated=True)
    yield {"k": 1, "name": "UserKNN"} | measure(np.zeros(training.shape[0], int), *split)
    for count in cluster_counts:
        for name, labels in partitions(training, links, count, seed).items():
            yield {"k": count, "name": name} | measure(labels, *split)


def print_table(runs):
    print("|", " | ".join(["k", "Method", *COLUMNS, "MAE less GACF's"]), "|")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for (count, name), rows in runs.groupby(["k", "name"], sort=False):
        reference = runs[(runs.k == count) & (runs.name == GACF)]
        gap = paired_gap(rows, reference) if name not in (GACF, "UserKNN") else ""
        cells = [format(rows[column].mean(), form) for column, form in COLUMNS.values()]
        print("|", " | ".join([str(count), name, *cells, gap]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dataset", default="ml-100k")
    parser.add_argument("--data_path", help="a folder that holds the data set; RecBole has a copy of ML-100K")
    parser.add_argument("--clusters", type=int, nargs="+", default=[3, 8, 10], help="of k-means; 20 at most")
    parser.add_argument("--splits", type=int, default=10, choices=range(2, 101), metavar="N")
    parser.add_argument("--output", type=Path, help="a folder for the plot")
    options = parser.parse_args()
    given = {"dataset": options.dataset} | ({"data_path": options.data_path} if options.data_path else {})
    seeds = range(FIRST_SEED, FIRST_SEED + options.splits)
    with threadpool_limits(1):
        runs = pd.DataFrame([run for seed in seeds for run in measure_split(given, options.clusters, seed)])
    print_table(runs)
    if options.output:
        save(against_cost(runs), options.output / "gacf-cost.png")


if __name__ == "__main__":
    main()
