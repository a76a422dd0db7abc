import shutil
from pathlib import Path

import pytest

from recbole_guesr.training.run import run
from tests.support import config_for, rows_of, walks, write_dataset

SMALL = {
    "GUESR": {
        "epochs": 2,
        "hidden_size": 16,
        "inner_size": 16,
        "MAX_ITEM_LIST_LENGTH": 6,
        "user_weight": 1.0,
    },
    "UserKNN": {},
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
