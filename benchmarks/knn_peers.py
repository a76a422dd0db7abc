"""One peer's user-KNN on a saved split. `knn.py` runs this with the Python that has the peers installed.

python knn_peers.py PEER SPLIT.npz RANKED_USERS

Prints one JSON line of CPU seconds and MAE. Building the peer's own data structure is not timed.
"""

import json
import sys
from time import process_time

import numpy as np
import pandas as pd

NEIGHBOURS, TOP = 40, 10


class Surprise:
    def __init__(self, known):
        import surprise

        reader = surprise.Reader(rating_scale=(known.rating.min(), known.rating.max()))
        self.data = surprise.Dataset.load_from_df(known, reader).build_full_trainset()
        self.model = surprise.KNNBaseline(
            k=NEIGHBOURS, sim_options={"name": "pearson_baseline"}, verbose=False
        )

    def fit(self):
        self.model.fit(self.data)

    def predict(self, user, items):
        return [self.model.predict(user, item).est for item in items.tolist()]

    score = predict


class LensKit:
    feedback = "explicit"

    def __init__(self, known):
        from lenskit.data import ItemList, from_interactions_df
        from lenskit.knn import UserKNNScorer

        self.data, self.item_list = from_interactions_df(known), ItemList
        self.model = UserKNNScorer(max_nbrs=NEIGHBOURS, feedback=self.feedback)
        self.means = known.groupby("user_id").rating.mean()

    def fit(self):
        self.model.train(self.data)

    def score(self, user, items):
        return self.model(user, self.item_list(item_ids=items)).scores()

    def predict(self, user, items):
        return np.nan_to_num(self.score(user, items), nan=self.means[user])


class LensKitImplicit(LensKit):
    """Sums the similarities of an item's nearest raters, as our ranking does."""

    feedback = "implicit"
    predict = None


class Cornac:
    def __init__(self, known):
        import cornac

        self.data = cornac.data.Dataset.from_uir(list(known.itertuples(index=False)))
        self.model = cornac.models.UserKNN(k=NEIGHBOURS, similarity="pearson", num_threads=1, verbose=False)

    def fit(self):
        self.model.fit(self.data)

    def predict(self, user, items):
        row, columns = self.data.uid_map[user], self.data.iid_map
        unknown = self.data.num_items
        return [self.model.rate(row, columns.get(item, unknown)) for item in items.tolist()]

    def score(self, user, items):
        return self.model.score(self.data.uid_map[user])[[self.data.iid_map[item] for item in items.tolist()]]


def timed(function, *arguments):
    start = process_time()
    return function(*arguments), process_time() - start


def predict_all(peer, queries):
    return np.concatenate([np.ravel(peer.predict(user, items)) for user, items in queries])


def rank_all(peer, queries):
    return [items[np.argsort(-np.array(peer.score(user, items)))[:TOP]] for user, items in queries]


def measure(peer, known, test, ranked_users):
    result = {"fit": timed(peer.fit)[1]}
    if peer.predict:
        test = test.sort_values("user_id", kind="stable")
        queries = [(user, rows.item_id.to_numpy()) for user, rows in test.groupby("user_id")]
        predictions, result["predict"] = timed(predict_all, peer, queries)
        result["mae"] = float(
            np.abs(predictions.clip(known.rating.min(), known.rating.max()) - test.rating).mean()
        )
    if ranked_users:
        users, catalogue = known.user_id.unique(), known.item_id.unique()
        sample = np.random.default_rng(0).choice(users, ranked_users, replace=False).tolist()
        queries = [(user, np.setdiff1d(catalogue, known.item_id[known.user_id == user])) for user in sample]
        result["rank"] = result["fit"] + timed(rank_all, peer, queries)[1] * len(users) / ranked_users
    return result


def main():
    name, path, ranked_users = sys.argv[1:]
    known, test = (
        pd.DataFrame(np.load(path)[part], columns=["user_id", "item_id", "rating"]).astype(
            {"user_id": int, "item_id": int}
        )
        for part in ("known", "test")
    )
    peers = {peer.__name__: peer for peer in (Surprise, LensKit, LensKitImplicit, Cornac)}
    print(json.dumps(measure(peers[name](known), known, test, int(ranked_users))))


if __name__ == "__main__":
    main()
