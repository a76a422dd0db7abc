import re
from pathlib import Path

import numpy as np
import pytest
import torch
from recbole.model import sequential_recommender as stock
from recbole.model.general_recommender import BPR

from recbole_guesr import UserError, enhance, train
from recbole_guesr.models.baselines.enhanced import ESASRec
from recbole_guesr.training.run import prepare
from tests.support import config_for, rows_of, walks, write_dataset

QUICK = {"epochs": 2, "MAX_ITEM_LIST_LENGTH": 5, "train_batch_size": 128, "show_progress": False}


@pytest.fixture(autouse=True)
def shop(scratch_directory):
    write_dataset(rows_of(walks()), categories={f"i{item}": f"c{item % 3}" for item in range(30)})


def trained(model, **settings):
    record = train(model, "shop", **QUICK | settings)
    return record, torch.load(record["checkpoint"], weights_only=True)["state_dict"]


def built(model, **settings):
    config = config_for(model, **QUICK | settings)
    loader = prepare(config)[0]
    return config.model_class(config, loader.dataset), next(iter(loader))


@pytest.mark.parametrize(
    ("backbone", "variant"),
    [("GRU4Rec", None), ("Caser", None), ("SASRec", None), ("GRU4Rec", "one-pass"), ("SASRec", "one-pass")],
)
def test_with_no_weight_an_enhanced_model_equals_its_backbone(backbone, variant):
    plain, plain_weights = trained(backbone, variant=variant)
    enhanced, weights = trained(f"E{backbone}", variant=variant, cl_weight=0)
    assert enhanced["test_result"] == plain["test_result"]
    assert all(torch.equal(weights[name], value) for name, value in plain_weights.items())


def test_the_task_reaches_the_backbone_through_its_gradient_alone():
    plain, faint, full = (
        trained(model, **weight)[1]["item_embedding.weight"]
        for model, weight in [("GRU4Rec", {}), ("EGRU4Rec", {"cl_weight": 1e-25}), ("EGRU4Rec", {})]
    )
    torch.testing.assert_close(faint, plain, rtol=0, atol=1e-7)
    assert (full - plain).abs().max() > 1e-4


def test_the_added_loss_scales_with_its_weight():
    losses = []
    for weight in (0, 1, 3):
        model, batch = built("EGRU4Rec", cl_weight=weight)
        losses.append(model.calculate_loss(batch).item())
    assert losses[1] > losses[0]
    assert losses[2] - losses[0] == pytest.approx(3 * (losses[1] - losses[0]), rel=1e-4)


def test_buckets_follow_the_embeddings_when_an_epoch_starts():
    model, _ = built("EGRU4Rec", bucket_distance_weight=1.0)
    first = model.contrastive_task.buckets.clone()
    with torch.no_grad():
        model.item_embedding.weight[1:] = first[:, None].float()
        model.item_embedding.weight[1] = (first[0] + 1) % 3
    model.eval()
    assert torch.equal(model.contrastive_task.buckets, first)
    model.train()
    assert (model.contrastive_task.buckets != first).nonzero().tolist() == [[0]]


def test_a_reloaded_model_goes_on_with_the_same_draws():
    (model, batch), (reloaded, _) = built("EGRU4Rec", dropout_prob=0), built("EGRU4Rec", dropout_prob=0)
    first = model.train().calculate_loss(batch)
    reloaded.load_state_dict(model.state_dict())
    assert reloaded.train().calculate_loss(batch) == model.train().calculate_loss(batch) != first


def test_the_graph_holds_no_held_out_item():
    write_dataset(rows_of({user: ["a", "b", "c", "valid", "test"] for user in "uvw"}), name="few")
    model, _ = built("EGRU4Rec", dataset="few")
    views, _ = model.contrastive_task.sampler.sample(np.random.default_rng(0))
    # Ids are in sorted order, so a, b and c are 1 to 3.
    assert {tuple(set(view)) for view in views[0].tolist() if max(view) > 3} == {(4,), (5,)}


@pytest.mark.parametrize(
    ("backbone", "table"), [(stock.BERT4Rec, "item_embedding"), (stock.RepeatNet, "item_matrix")]
)
def test_other_stock_models_keep_their_defaults_and_can_be_enhanced(backbone, table):
    record, weights = trained(enhance(backbone, item_embedding=table), epochs=1)
    assert record["model"] == f"E{backbone.__name__}"
    assert weights["contrastive_task.steps"] == -(-record["train_targets"] // QUICK["train_batch_size"])


def test_a_backbone_keeps_the_checks_of_its_own_settings():
    with pytest.raises(UserError, match="crop_ratio=2"):
        config_for(enhance(config_for("CL4SRec").model_class), crop_ratio=2)


def test_a_missing_table_is_reported_with_the_tables_that_exist():
    with pytest.raises(UserError, match=r"no item table called item_embedding.*item_matrix"):
        built(enhance(stock.RepeatNet, "Misnamed"))


@pytest.mark.parametrize(
    ("backbone", "message"), [(BPR, "SequentialRecommender"), ("SASRec", "subclass"), (ESASRec, "already")]
)
def test_what_cannot_be_enhanced_is_refused(backbone, message):
    with pytest.raises(UserError, match=message):
        enhance(backbone)


def test_the_example_in_the_docs_learns():
    page = (Path(__file__).parents[2] / "docs/guides/enhancing.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["result"]["model"] == "ELastItem"
    # Guessing would find 10 of about 1,600 items.
    assert names["result"]["test_result"]["recall@10"] > 0.05
