"""What every model of ours does, whatever its kind."""

import copy

import pytest
import torch
from recbole.data import utils as data_utils

from recbole_guesr.models.registry import MODELS
from recbole_guesr.training.run import run
from tests.support import config_for, rows_of, write_dataset

LABELS = [*MODELS, "GUESR:paper", "SASRec:one-pass", "GRU4Rec:one-pass", "ESASRec:one-pass"]
SMALL = {
    "GACF": {"generations": 1, "min_cluster_size": 1, "max_pair_share": 1.0},
    "PCAGAKM": {"generations": 1},
}
ITEMS = "abcdef"
# Each user has had all items but the test target. For every third, the target is a repeat, which is hidden.
SEQUENCES = {
    f"u{user}": [*(ITEMS * 2)[user % 6 : user % 6 + 5], (ITEMS * 2)[user % 6 + (5 if user % 3 else 0)]]
    for user in range(12)
}


def configured(label, **settings):
    model, _, variant = label.partition(":")
    named = {"variant": variant or None, "protocol": "loo", "epochs": 2, "MAX_ITEM_LIST_LENGTH": 4}
    return config_for(model, **named | SMALL.get(model, {}) | settings)


@pytest.fixture(scope="module", params=LABELS)
def finished(request, tmp_path_factory):
    """A model's settings as they were resolved, its run, and its checkpoint."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("contract"))
        write_dataset(rows_of(SEQUENCES))
        config = configured(request.param)
        data_utils.create_dataset(config)
        resolved = copy.deepcopy(config.final_config_dict)
        done = run(config)
        return resolved, done, torch.load(done.record["checkpoint"])


def test_the_one_candidate_left_is_first_and_a_repeat_is_a_miss(finished):
    assert set(finished[1].record["test_result"].values()) == {0.6667}


def test_nothing_changes_a_resolved_setting(finished):
    resolved, done, _ = finished
    assert done.trainer.config.final_config_dict == resolved


def test_predict_equals_full_sort_predict(finished):
    model, rows = finished[1].trainer.model, finished[1].loaders[2].dataset[torch.arange(12)]
    with torch.no_grad():
        scores = model.full_sort_predict(rows).view(12, -1)
        torch.testing.assert_close(
            model.predict(rows).float(), scores[torch.arange(12), rows["item_id"]].float()
        )


def test_the_checkpoint_gives_a_new_model_the_same_scores(finished):
    _, done, checkpoint = finished
    config, rows = checkpoint["config"], done.loaders[2].dataset[torch.arange(12)]
    model = config.model_class(config, done.loaders[0].dataset).eval()
    model.load_state_dict(checkpoint["state_dict"])
    model.load_other_parameter(checkpoint["other_parameter"])
    with torch.no_grad():
        assert torch.equal(model.full_sort_predict(rows), done.trainer.model.full_sort_predict(rows))
