import pytest

from recbole_guesr import train
from recbole_guesr.settings import defaults
from recbole_guesr.training import summary
from tests.support import rows_of, shop_rows, walks, write_dataset


def test_every_protocol_is_explained():
    assert {*summary._PROTOCOLS, "auto"} == set(defaults.names("protocol"))


@pytest.mark.parametrize(
    ("model", "settings", "terms"),
    [
        ("Pop", {"metrics": ["NDCG", "Hit"]}, ["valid", "test", "RecentPop", "OwnItems", "ndcg@k", "hit@k"]),
        (
            "KMeansCF",
            {"protocol": "ratings", "metrics": ["MAE", "RatingRecall"]},
            ["valid", "test", "mae", "ratingrecall@k"],
        ),
        (
            "RecentPop",
            {"dataset": shop_rows(), "protocol": "future", "metrics": ["NDCG"]},
            ["valid", "test", "RecentPop", "OwnItems", "live test", "ndcg@k"],
        ),
    ],
)
def test_the_legend_explains_what_the_table_holds_and_nothing_else(model, settings, terms):
    write_dataset(rows_of(walks()))
    record = train(model, **{"dataset": "shop"} | settings)
    head, _, legend, _ = summary.summarise(record).split("\n\n")
    assert [line.split("  ")[0] for line in legend.splitlines()] == terms
    assert ("Users are compared within 4 clusters" in head) == (model == "KMeansCF")
    assert ("Seen items" in head) == (model != "KMeansCF")
