"""A run that is stopped after its last epoch: in the ranker's fit, in training again, or in the refit."""

import shutil
from pathlib import Path

import pytest

from recbole_guesr import load, train
from recbole_guesr.models.evidence import WithEvidence
from recbole_guesr.serving import saving
from tests.support import shop_rows
from tests.training.test_resume import outcome

ROWS = shop_rows(users=50, items=40)
SETTINGS = {"MAX_ITEM_LIST_LENGTH": 4, "hidden_size": 8, "show_progress": False}


def result(record):
    lists = load(record["checkpoint"]).recommend([f"u{user}" for user in range(50)], k=5)
    return outcome(record), record.get("kinds"), record.get("refit"), lists.to_dict()


@pytest.fixture
def fitted_on(monkeypatch):
    """The item vectors of each network under which a ranker was fitted."""
    networks, fit = [], WithEvidence.fit_ranker

    def watched(model, *datasets):
        networks.append(model.item_embedding.weight.tolist())
        fit(model, *datasets)

    monkeypatch.setattr(WithEvidence, "fit_ranker", watched)
    return networks


@pytest.mark.parametrize("protocol", ["loo", "future"])
def test_a_kill_after_any_write_changes_neither_the_result_nor_the_rankers_network(
    protocol, fitted_on, monkeypatch
):
    """Files are written whole, so the folder's states between writes are all that a kill can leave."""
    states, writer = [], saving.atomic_writer

    def copying(path):
        if list(Path("whole").glob("*.pth")):
            states.append(shutil.copytree("whole", f"killed{len(states)}"))
        return writer(path)

    with monkeypatch.context() as watch:
        watch.setattr(saving, "atomic_writer", copying)
        record = train("GUESR", ROWS, protocol=protocol, epochs=1, refit=True, resume="whole", **SETTINGS)
    # The epoch's .pth and .resume, the finished .pth, the test's .resume twice, and the refitted .pth.
    assert len(states) == 6
    for state in states:
        assert result(train(dataset=ROWS, resume=state)) == result(record)
    # Under `future` a refit fits the ranker again, under the tested network and never the refitted one.
    chosen, tested = fitted_on[:2]
    assert fitted_on == ([chosen] * 3 if protocol == "loo" else [chosen, tested] * 3 + [tested] * 3)


def test_more_epochs_after_taking_in_validation_equal_an_unbroken_run(fitted_on):
    settings = SETTINGS | {"protocol": "future"}
    whole = train("GUESR", ROWS, epochs=2, checkpoint_dir="whole", **settings)
    train("GUESR", ROWS, epochs=1, **settings)
    assert result(train(dataset=ROWS, resume="saved", epochs=2)) == result(whole)
    assert fitted_on[-1] == fitted_on[0]
