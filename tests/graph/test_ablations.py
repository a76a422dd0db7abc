"""Each variant's loss on one training batch, against plain loops over the histories."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from tests.support import loaders_for, rows_of, walks, write_dataset

N_ITEMS = 12
# Ids sort as their numbers do: item n is "a", "b", and so on.
NAMES = {f"i{n}": chr(ord("a") + n) for n in range(N_ITEMS)}
SEQUENCES = {user: [NAMES[item] for item in items] for user, items in walks(10, N_ITEMS, 6, 8).items()}
CATEGORIES = {name: f"c{n // 4} d{n % 2}" for n, name in enumerate(NAMES.values())}
HISTORIES = [
    None,
    *([ord(item) - ord("a") + 1 for item in SEQUENCES[user][:-2]] for user in sorted(SEQUENCES)),
]
SMALL = {
    "hidden_size": 8,
    "initializer_range": 0.5,
    "hidden_dropout_prob": 0.0,
    "lookahead_weight": 0.0,
    "precision": "float32",
    "train_batch_size": 12,
    "n_negatives": 6,
}
DEFAULT = {"window": 3, "weighted": True, "layer": True, "attributes": 0.6, "buckets": True, "contrast": 0.02}
VARIANTS = {
    None: {},
    "no-gcl": {"contrast": 0},
    "no-weights": {"window": 1, "weighted": False},
    "no-bcs": {"buckets": False},
    "attributes": {"attributes": 0.6},
    "paper": {"layer": False, "attributes": 0},
    "ids-only+no-bcs": {"attributes": 0, "buckets": False},
}


def first_batch(variant, name="GUESR", **settings):
    write_dataset(rows_of(SEQUENCES), categories=CATEGORIES)
    loader = loaders_for(name, variant=variant, **settings)[0]
    torch.manual_seed(0)
    return loader.config.model_class(loader.config, loader.dataset).train(), next(iter(loader))


def targets_of(batch):
    """(user, place) pairs."""
    pairs = zip(batch.users.tolist(), batch.rows_after.tolist(), strict=True)
    return [(user, len(HISTORIES[user]) - 1 - after) for user, after in pairs]


def edge_weights(window, weighted, skipped=()):
    """Eq. 1, without the edges back from the (user, place) pairs in `skipped`."""
    weights = torch.zeros(N_ITEMS + 1, N_ITEMS + 1)
    for user, items in enumerate(HISTORIES[1:], start=1):
        for earlier, later in combinations(range(len(items)), 2):
            if later - earlier <= window and items[earlier] != items[later] and (user, later) not in skipped:
                weights[items[earlier], items[later]] += 1 / (later - earlier)
    return weights + weights.T if weighted else (weights + weights.T).sign()


def item_vectors(model, targets, window, weighted, layer, attributes, **_):
    table = model.item_embedding.weight
    if not layer:
        return table
    degrees = edge_weights(window, weighted).sum(dim=1).clamp(min=1e-9)
    edges = edge_weights(window, weighted, targets) / torch.outer(degrees, degrees).sqrt()
    vectors = 0.6 * table
    for item in range(1, N_ITEMS + 1):
        if edges[item].any():
            vectors[item] += 0.8 * edges[item] @ table / edges[item].sum()
        if attributes:
            values = model.attribute_layer.embedding.weight[[(item - 1) // 4, 3 + (item - 1) % 2]]
            vectors[item] += attributes * values.mean(dim=0)
    return vectors


def pool_of(batch):
    return batch.touched[batch.slots[-SMALL["n_negatives"] :]]


def prediction_loss(model, batch, vectors, as_printed):
    losses, pool = [], pool_of(batch)
    lengths = batch.positions.flatten()[batch.cells] + 1
    for (user, place), length in zip(targets_of(batch), lengths, strict=True):
        prefix, target = torch.tensor([HISTORIES[user][place - length : place]]), HISTORIES[user][place]
        products = model.network(vectors, prefix, length[None])[:, 0] @ vectors.T
        own = (1 if as_printed else 0.1) * model.user_embedding.weight[user]
        scores = (products.softmax(dim=0) * products).sum(dim=0) + vectors @ own
        if as_printed:
            losses.append(-logsigmoid(scores[target]) - logsigmoid(-scores[pool[pool != target]]).mean())
        else:
            rivals = (scores[pool] + batch.corrections[0])[pool != target]
            losses.append(-torch.cat([scores[target, None], rivals]).log_softmax(dim=0)[0])
    return torch.stack(losses).mean()


def contrastive_loss(model, views, buckets):
    """The first buckets are the commonest attribute's: odd and even items."""
    first, second = (model.contrast.encode(model.item_embedding.weight, each) for each in views)
    anchors, losses = views[0, :, 0], []
    for place, anchor in enumerate(anchors):
        odds = (torch.cosine_similarity(first[place, None], second) / 0.5).exp()
        negatives = anchors % 2 != anchor % 2 if buckets else anchors != anchor
        losses.append(-(odds[place] / (odds[place] + (len(anchors) - 1) * odds[negatives].mean())).log())
    return torch.stack(losses).mean()


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_a_variants_loss_equals_plain_loops(variant):
    model, batch = first_batch(variant, **SMALL)
    model.user_embedding.weight.normal_()
    parts = DEFAULT | VARIANTS[variant]
    vectors = item_vectors(model, targets_of(batch), **parts)
    expected = prediction_loss(model, batch, vectors, as_printed=variant == "paper")
    if parts["contrast"]:
        views = batch.views
        assert edge_weights(parts["window"], True)[views[..., :1], views[..., 1:5]].all()
        interval = 1 if variant == "paper" else 4
        expected += interval * parts["contrast"] * contrastive_loss(model, views, parts["buckets"])
    torch.testing.assert_close(model.calculate_loss(batch), expected)


@pytest.mark.parametrize(("variant", "power"), [("no-bcs", 0.5), ("paper", 0)])
def test_without_bucket_negatives_an_items_chance_follows_its_popularity_alone(variant, power):
    _, batch = first_batch(variant, **SMALL)
    counts = Counter(item for items in HISTORIES[1:] for item in items)
    weights = np.array([max(counts[item], 1) ** power for item in range(1, N_ITEMS + 1)])
    chances = SMALL["n_negatives"] * weights / weights.sum()
    assert (-batch.corrections[0]).exp().numpy() == pytest.approx(chances[pool_of(batch).numpy() - 1])


def test_the_printed_model_has_no_recency_mean_residual_or_earliness():
    model, _ = first_batch("paper")
    arguments = model.network.arguments
    assert (arguments["recency_weight"], arguments["residual"], model.earliness) == (0, False, None)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_leaves_an_enhanced_models_contrastive_loss_exact(dtype):
    model, _ = first_batch(None, "EGRU4Rec")
    task, table = model.contrastive_task, model.item_embedding.weight
    plain = task(table)
    task.steps.zero_()
    with torch.autocast("cpu", dtype):
        mixed = task(table)
    assert torch.equal(mixed, plain)
    assert torch.equal(*(torch.autograd.grad(loss, table)[0] for loss in (mixed, plain)))
