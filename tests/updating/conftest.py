from functools import cache

import pytest

from recbole_guesr import load, train
from tests.support import shop_rows

TINY = {"epochs": 1, "hidden_size": 8, "inner_size": 8, "MAX_ITEM_LIST_LENGTH": 6, "user_weight": 1.0}
SETTINGS = {"GUESR": TINY, "SASRec": {"epochs": 1}, "BPR": {"epochs": 1}, "KMeansCF": {"n_clusters": 3}}
CUT = 1_724_000_000


@pytest.fixture(scope="session")
def shop():
    """The rows before the cut, those after it, and the items. The late users and items have no early row."""
    rows = shop_rows(users=40, items=50, visits=6, repeats=0.1)
    rows.loc[rows.user == "u7", "user"] = "private-person"
    rows.loc[rows[rows.user == "private-person"].index[0], "item"] = "private-search"
    is_late = rows.time >= CUT
    rows.loc[is_late & rows.user.isin(["u1", "u2", "u3"]), "user"] = "late-" + rows.user
    rows.loc[is_late & rows.item.isin(["i1", "i2", "i3", "i4"]), "item"] = "late-" + rows.item
    items = rows[["item"]][rows.item != "private-search"].drop_duplicates().sort_values("item")
    items = items.assign(title="thing " + items.item.str[-1], categories="c" + items.item.str[-1])
    return rows[~is_late], rows[is_late], items


@pytest.fixture(scope="session")
def saved(shop, tmp_path_factory):
    """A function from MODEL or MODEL:variant to the path of one that was trained on the early rows."""

    @cache
    def path(name):
        model, _, variant = name.partition(":")
        settings = SETTINGS.get(model, {})
        return train(
            model,
            shop[0],
            items=shop[2][shop[2].item != "late-i4"],
            variant=variant or None,
            protocol="future",
            refit=True,
            checkpoint_dir=tmp_path_factory.mktemp("saved"),
            show_progress=False,
            **settings,
        )["checkpoint"]

    return path


@pytest.fixture
def model(saved):
    return load(saved("GUESR"))
