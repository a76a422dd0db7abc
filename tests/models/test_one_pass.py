import pytest
import torch
from recbole.model import sequential_recommender as stock
from torch.nn import functional

from recbole_guesr import UserError, train
from recbole_guesr.training.run import prepare
from tests.support import config_for, rows_of, walks, write_dataset

WIDTH = 6
BACKBONES = [("SASRec", {}), ("GRU4Rec", {}), ("GRU4Rec", {"num_layers": 2})]


@pytest.fixture(autouse=True)
def shop(scratch_directory):
    write_dataset(rows_of(walks(shortest=3)))


def built(model, **settings):
    config = config_for(model, variant="one-pass", MAX_ITEM_LIST_LENGTH=WIDTH, **settings)
    loader = prepare(config)[0]
    return config.model_class(config, loader.dataset).eval(), loader


def padded(batch):
    """RecBole's row for each target of a packed batch: prefixes, their lengths and the targets."""
    items, positions = batch.touched[batch.slots], batch.positions.flatten()
    lengths = positions[batch.cells] + 1
    prefixes = [
        items[cell + 1 - length : cell + 1] for cell, length in zip(batch.cells, lengths, strict=True)
    ]
    rows = torch.stack([functional.pad(prefix, (0, WIDTH - len(prefix))) for prefix in prefixes])
    return rows, lengths, items[len(positions) :][: len(lengths)]


@pytest.mark.parametrize(("name", "settings"), BACKBONES)
def test_one_pass_gives_the_loss_and_gradients_of_a_stock_pass_per_target(name, settings):
    """With the whole catalogue in the pool, the sampled softmax is the full one."""
    model, loader = built(name, mask_seen_negatives=False, **settings)
    batch = next(iter(loader))
    rows, lengths, targets = padded(batch)
    scores = getattr(stock, name).forward(model, rows, lengths) @ model.item_embedding.weight[1:].T
    slow, fast = functional.cross_entropy(scores, targets - 1), model.calculate_loss(batch)
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("exclude_seen", "more_than_the_target"), [(True, True), (False, False)])
def test_seen_items_are_negatives_where_they_are_candidates(exclude_seen, more_than_the_target):
    batch = next(iter(built("SASRec", exclude_seen=exclude_seen)[1]))
    assert (batch.excluded.sum() > len(batch.cells)) == more_than_the_target


@pytest.mark.parametrize("name", ["SASRec", "GRU4Rec"])
def test_one_pass_learns_the_same_targets_and_its_weights_fit_the_stock_class(name):
    record = train(
        name, "shop", variant="one-pass", epochs=8, train_batch_size=32, MAX_ITEM_LIST_LENGTH=WIDTH
    )
    config = config_for(name, MAX_ITEM_LIST_LENGTH=WIDTH)
    loader = prepare(config)[0]
    assert (record["variant"], record["train_targets"]) == ("one-pass", loader.sample_size)
    assert record["test_result"]["ndcg@10"] > 0.5
    getattr(stock, name)(config, loader.dataset).load_state_dict(
        torch.load(record["checkpoint"])["state_dict"]
    )


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("Caser", {"variant": "one-pass"}, "no variant"),
        ("CL4SRec", {"variant": "one-pass"}, "no variant"),
        ("SASRec", {"one_pass": True}, "Unknown setting"),
        ("SASRec", {"variant": "one-pass", "n_negatives": 10**6}, "n_negatives"),
        ("SASRec", {"variant": "one-pass", "loss_type": "BPR"}, "loss_type"),
    ],
)
def test_settings_that_cannot_apply_are_refused(model, settings, message):
    with pytest.raises(UserError, match=message):
        train(model, "shop", **settings)
