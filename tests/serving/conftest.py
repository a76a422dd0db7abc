import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from recbole_guesr import train
from recbole_guesr.training.run import run
from tests.support import config_for, rows_of, shop_rows, walks, write_dataset

SMALL = {
    "GUESR": {
        "epochs": 2,
        "hidden_size": 16,
        "inner_size": 16,
        "MAX_ITEM_LIST_LENGTH": 6,
        "user_weight": 1.0,
    },
    "UserKNN": {},
    "PCTM": {},
    "KMeansCF": {"n_clusters": 3, "protocol": "loo"},
    "PCAGAKM": {"generations": 1, "n_clusters": 3},
    "GACF": {"generations": 1, "protocol": "time"},
}
NETWORK = "GUESR:no-evidence"


@pytest.fixture(scope="session")
def sequences():
    """The last item of user "odd" is held out, so no model is trained on it."""
    return walks(users=50, items=60) | {"odd": ["007", "=1+1", "7", 'a,"b', "i3", "i4", "Zoë"], "one": ["i9"]}


@pytest.fixture(scope="session")
def trained(sequences, tmp_path_factory):
    """A function from MODEL or MODEL:variant to its path and its run. The data set is gone by then."""
    runs = {}

    def finished(name):
        if name not in runs:
            write_dataset(rows_of(sequences))
            model, _, variant = name.partition(":")
            settings = SMALL[model] | {"variant": variant or None}
            runs[name] = run(config_for(model, checkpoint_dir=tmp_path_factory.mktemp("saved"), **settings))
            shutil.rmtree("dataset")
        return Path(runs[name].record["checkpoint"]), runs[name]

    return finished


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The DataFrames of a shop with repeats, whose ids are numbers, and the path of a GUESR trained on them.

    Item n + 1 follows n, and most often 20. Items 10 to 14 sell in the last days, and 200 has no row.
    """
    rows = shop_rows(users=120, items=200, visits=8, repeats=0.2)
    rows = rows.assign(**{name: rows[name].str[1:].astype("int32") for name in ("user", "item")})
    hits = [(1000 + buyer, 10 + buyer % 5, 1_730_000_000 - 3600 * buyer) for buyer in range(60)]
    pairs = [(2000 + buyer, 20 + day, 1_701_000_000 + 86_400 * day) for buyer in range(8) for day in (0, 1)]
    rows = pd.concat(
        [rows, pd.DataFrame(hits + pairs, columns=rows.columns).astype(rows.dtypes)], ignore_index=True
    )
    items = pd.DataFrame({"item": range(201)})
    items["title"] = [f"kind{item % 50} no{item}" for item in items["item"]]
    items["categories"] = [["Home & Garden", "Toys", "Toys|Bath Time"][item % 3] for item in items["item"]]
    items.loc[[1, 2], "title"] = "=HYPERLINK(1)", "\x9b2J\u202e茶碗 " + "long " * 40 + "end"
    settings = SMALL["GUESR"] | {"protocol": "future", "refit": True, "exclude_seen": False}
    record = train("GUESR", rows, items=items, checkpoint_dir=tmp_path_factory.mktemp("shop"), **settings)
    return SimpleNamespace(rows=rows, items=items, path=record["checkpoint"])
