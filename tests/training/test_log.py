import logging

from recbole_guesr import train
from tests.support import shop_rows


def test_a_run_that_trains_three_times_describes_its_data_once(capsys, monkeypatch):
    root = logging.getLogger()
    monkeypatch.setattr(root, "level", root.level)
    settings = {"protocol": "future", "epochs": 1, "hidden_size": 8, "MAX_ITEM_LIST_LENGTH": 4}
    with monkeypatch.context() as patch:
        patch.setattr(root, "handlers", [])
        train("GUESR", shop_rows(users=30, items=40, visits=4, repeats=0.3), refit=True, **settings)
    log = capsys.readouterr().err
    notes = ("are repeats", "k-means alone", "filtering", "Loading model", "Fitting the", "Training again")
    assert [log.count(note) for note in notes] == [1, 1, 0, 0, 2, 2]
