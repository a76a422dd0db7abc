"""UserKNN's CPU seconds when every user has one item in common, with and without `max_raters`.

python benchmarks/knn_crowded.py
"""

import numpy as np
from knn import timed

from recbole_guesr.neighbours.matrix import rating_matrix
from recbole_guesr.neighbours.predictors import ItemRanker, RatingPredictor
from recbole_guesr.neighbours.settings import KNNSettings

N_ITEMS, ROWS_PER_USER, LISTS = 5_000, 6, 1_000


def seconds(n_users, settings):
    """To predict one rating for every user, and to score the catalogue for `LISTS` of them."""
    random, users, labels = np.random.default_rng(0), np.arange(n_users), np.zeros(n_users, int)
    items = random.integers(N_ITEMS, size=(n_users, ROWS_PER_USER))
    items[:, 0] = 0
    ratings = random.integers(1, 6, items.size)
    matrix = rating_matrix(users.repeat(ROWS_PER_USER), items.ravel(), ratings, (n_users, N_ITEMS))
    asked = random.integers(N_ITEMS, size=n_users)
    return (
        timed(lambda: RatingPredictor(matrix, labels, settings).predict(users, asked))[1],
        timed(lambda: ItemRanker(matrix, labels, settings).scores(matrix[:LISTS], users[:LISTS]))[1],
    )


def main():
    seconds(LISTS, KNNSettings())  # loads the kernels
    print(f"| `max_raters` | Users | A rating for every user | {LISTS:,} lists |\n|---|---|---|---|")
    for settings in (KNNSettings(), KNNSettings(max_raters=None)):
        for n_users in (10_000, 40_000):
            ratings, lists = seconds(n_users, settings)
            print(f"| {settings.max_raters} | {n_users:,} | {ratings:.2f} | {lists:.2f} |")


if __name__ == "__main__":
    main()
