"""Write made-up files with the layout and size of RecBole's hosted Yelp data, to try the preset at scale.

python benchmarks/hosted_yelp.py --data_path=DIR
python run_recbole_guesr.py --model=GUESR --dataset=yelp --data_path=DIR --epochs=1
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

USERS, ITEMS, CATEGORIES = 1_970_000, 209_000, 1_300
LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_", np.uint8)


def yelp_ids(random: np.random.Generator, count: int) -> np.ndarray:
    return LETTERS[random.integers(64, size=(count, 22), dtype=np.uint8)].view("S22").ravel().astype(str)


def long_tail(random: np.random.Generator, size: int, spread: float) -> np.ndarray:
    weights = random.lognormal(sigma=spread, size=size)
    return weights / weights.sum()


def write_items(path: Path, random: np.random.Generator, ids: np.ndarray) -> None:
    kinds = random.choice(CATEGORIES, (len(ids), 4), p=long_tail(random, CATEGORIES, 2))
    table = {
        "item_id:token": ids,
        "item_name:token_seq": "Corner Shop",
        "categories:token_seq": [", ".join(f"Local Service {kind}" for kind in row) for row in kinds],
    }
    pd.DataFrame(table).to_csv(path, sep="\t", index=False)


def write_reviews(path: Path, random: np.random.Generator, item_ids: np.ndarray, rows: int) -> None:
    user_ids, block = yelp_ids(random, USERS), 500_000
    activity, popularity = long_tail(random, USERS, 1.5), long_tail(random, ITEMS, 1.5)
    with path.open("w") as file:
        for start in range(0, rows, block):
            count = min(block, rows - start)
            table = {
                "user_id:token": random.choice(user_ids, count, p=activity),
                "item_id:token": random.choice(item_ids, count, p=popularity),
                "rating:float": random.choice(5, count, p=[0.16, 0.08, 0.1, 0.21, 0.45]) + 1.0,
                "timestamp:float": random.integers(1_100_000_000, 1_576_000_000, count),
                **{f"{vote}:float": random.poisson(1, count) for vote in ("useful", "funny", "cool")},
                "review_id:token": yelp_ids(random, count),
            }
            pd.DataFrame(table).to_csv(file, sep="\t", index=False, header=start == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=8_000_000)
    options = parser.parse_args()
    folder = options.data_path / "yelp"
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    item_ids = yelp_ids(random, ITEMS)
    write_items(folder / "yelp.item", random, item_ids)
    write_reviews(folder / "yelp.inter", random, item_ids, options.rows)


if __name__ == "__main__":
    main()
