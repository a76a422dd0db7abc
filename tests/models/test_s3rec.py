import pytest
import torch
from scipy.sparse import csr_matrix

from recbole_guesr import UserError, train
from recbole_guesr.models.baselines import s3rec
from tests.support import rows_of, walks, write_dataset

QUICK = {"epochs": 1, "MAX_ITEM_LIST_LENGTH": 5}
# Five of these items are in no history.
CATEGORIES = {f"i{item}": f"c{item % 3} d{item % 2}" for item in range(2, 35)}


def trained(**settings):
    record = train("S3Rec", "shop", **QUICK | settings)
    return record, torch.load(record["checkpoint"])["state_dict"]


def tasks_trained(weights):
    """Each pre-training task has a layer of its own, whose bias starts at zero."""
    return {task for task in ("aap", "mip", "map", "sp") if weights[f"{task}_norm.bias"].any()}


def test_one_run_pretrains_all_four_tasks_and_then_fine_tunes():
    write_dataset(rows_of(walks()), categories=CATEGORIES)
    record, weights = trained(epochs=6, train_batch_size=32, learning_rate=0.003)
    assert tasks_trained(weights) == {"aap", "mip", "map", "sp"}
    assert record["test_result"]["ndcg@10"] > 0.5
    assert (record["details"]["pretrain_epochs"], len(record["epoch_seconds"])) == (1, 6)


def test_the_item_file_leaves_the_catalogue_alone():
    write_dataset(rows_of(walks()), categories=CATEGORIES)
    record, weights = trained(item_attribute="categories")
    assert (record["split"]["items"], len(weights["feature_embedding.weight"])) == (30, 5)


def test_without_an_item_file_the_two_other_tasks_are_pretrained():
    write_dataset(rows_of(walks()))
    assert tasks_trained(trained()[1]) == {"mip", "sp"}


def test_the_stages_still_run_apart():
    write_dataset(rows_of(walks()), categories=CATEGORIES)
    first, pretrained = trained(train_stage="pretrain")
    _, tuned = trained(train_stage="finetune", pre_model_path=first["checkpoint"])
    assert torch.equal(tuned["aap_norm.weight"], pretrained["aap_norm.weight"])
    assert not torch.equal(tuned["item_embedding.weight"], pretrained["item_embedding.weight"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_stage": "finetune"}, "needs pre_model_path"),
        ({"pre_model_path": "a.pth"}, "only with train_stage=finetune"),
        ({"pretrain_epochs": 0}, "pretrain_epochs=0"),
        ({"item_attribute": "category"}, "no token column 'category'"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    write_dataset(rows_of(walks()), categories=CATEGORIES)
    with pytest.raises(UserError, match=message):
        trained(**settings)


def test_only_the_commonest_values_are_kept(monkeypatch):
    monkeypatch.setattr(s3rec, "MAX_ATTRIBUTE_VALUES", 2)
    attributes = csr_matrix([[0, 0, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]])
    assert [sorted(row) for row in s3rec.value_lists(attributes).tolist()] == [[0, 0], [1, 2], [1, 2], [0, 1]]
