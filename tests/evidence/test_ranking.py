from dataclasses import replace

import numpy as np
import pytest
import torch

from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import fitting, graph
from recbole_guesr.evidence.candidates import CANDIDATES, choose
from recbole_guesr.evidence.counts import INPUTS, Counts
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.evidence.scoring import Evidence
from tests.evidence.support import catalogue, everyone, hiding, random_rows, table

N_USERS, N_ITEMS = 120, 400
ROWS, ITEMS = random_rows(N_USERS, N_ITEMS - 10, 1_500), catalogue(N_ITEMS)
QUERIES = everyone(ROWS)
BASE = np.random.default_rng(1).normal(size=(N_USERS, N_ITEMS + 1)).astype(np.float32)
NOTHING = hiding(N_ITEMS)


@pytest.fixture(scope="module")
def counts():
    return Counts.of(ROWS, ITEMS, visits=True)


@pytest.fixture(scope="module")
def evidence(counts):
    generator = torch.Generator().manual_seed(0)
    weights = (0.2 * torch.randn(each.shape, generator=generator) for each in Ranker.plain())
    return Evidence(counts, Ranker(*weights))


def fitted(counts, targets, seed=0):
    def ask(rows):
        return QUERIES[rows], choose(counts, QUERIES[rows], BASE[rows], NOTHING)

    return fitting.fit(counts, ask, (np.arange(len(targets)), np.array(targets, int)), seed)


def same(first, second):
    return all(map(torch.equal, first, second))


def mixed_targets():
    """Half of the users take the network's best item, and half their own last one."""
    return np.where(
        np.arange(N_USERS) % 4 < 2, BASE[:, 1:].argmax(1) + 1, ROWS.items[QUERIES.offsets[1:] - 1]
    )


@pytest.mark.parametrize("k", [5, 50, CANDIDATES, CANDIDATES + 30, 1_000])
def test_every_list_is_a_prefix_of_the_order_of_the_scores(evidence, k):
    hidden = hiding(N_ITEMS, 3, 4, seen=True)
    scores, items = evidence.scores(QUERIES, BASE, hidden).sort(descending=True, stable=True)
    assert same(evidence.best(QUERIES, BASE, hidden, k), (scores[:, :k], items[:, :k]))
    visible = [N_ITEMS - len({3, 4, *ROWS.items[ROWS.users == user]}) for user in QUERIES.users]
    assert scores.isfinite().sum(dim=1).tolist() == visible


def test_a_score_does_not_depend_on_the_other_queries(evidence):
    hidden = hiding(N_ITEMS, seen=True)
    together = evidence.scores(QUERIES, BASE, hidden)
    for rows in (np.array([70]), np.array([119, 3, 3])):
        torch.testing.assert_close(evidence.scores(QUERIES[rows], BASE[rows], hidden), together[rows])


def test_hidden_items_take_no_places(evidence):
    allowed = np.arange(380, 401)
    lists = evidence.best(QUERIES, BASE, hiding(N_ITEMS, *range(380)), 25)
    assert (lists.items[:, :21].sort().values.numpy() == allowed).all()
    assert lists.scores[:, :21].isfinite().all() & lists.scores[:, 21:].isneginf().all()


def test_the_plain_ranker_keeps_the_networks_order(counts):
    lists = Evidence(counts, Ranker.plain()).best(QUERIES, BASE, NOTHING, 20)
    assert (lists.items.numpy() == 1 + np.argsort(-BASE[:, 1:])[:, :20]).all()


@pytest.mark.parametrize("name", ["had", "near last", "title last", "demand lately"])
def test_each_source_brings_items_that_the_network_ranks_last(name):
    rows = table([1, 2, 2, 3, 4, 5], [1, 1, 2, 4, 4, 4], [1, 2, 4, 9, 9, 9])
    titles = ["tea pot", "", "tea cup", *[""] * (N_ITEMS - 3)]
    counts = Counts.of(rows, Catalogue(ITEMS.ids, titles, [()] * N_ITEMS), visits=True)
    evidence, rising = Evidence(counts, Ranker.plain({name: 1})), np.arange(N_ITEMS + 1.0)[None]
    lists = evidence.best(everyone(rows)[np.array([0])], rising, hiding(N_ITEMS, seen=name != "had"), 1)
    assert lists.items.item() == {"had": 1, "near last": 2, "title last": 3, "demand lately": 4}[name]


def test_a_query_with_no_history_gets_what_is_popular_now(evidence):
    rows = table(range(1, 8), [1, 1, 1, 1, 2, 2, 3], [0, 0, 5, 5, 100, 100, 100])
    evidence = replace(evidence, counts=Counts.of(rows, catalogue(4), visits=True))
    queries = Queries(np.array([0, 0]), np.array([2]), np.array([0, 0, 1]))
    base = np.full((2, 5), np.nan)
    assert evidence.best(queries, base, hiding(4), 4).items[0].tolist() == [2, 3, 1, 4]
    assert evidence.scores(queries, base, hiding(4, 3))[0].argsort(descending=True)[:3].tolist() == [2, 1, 4]


def test_the_scale_of_the_networks_scores_changes_no_list(evidence):
    first, second = (evidence.best(QUERIES, base, NOTHING, 5) for base in (BASE, 2.0**30 * BASE))
    assert same(first, second)


@pytest.mark.parametrize("missing", [-np.inf, np.nan, -1e30])
def test_items_that_the_network_cannot_score_are_still_ranked(evidence, missing):
    base = np.where(np.arange(N_ITEMS + 1) > 300, missing, BASE)
    assert evidence.scores(QUERIES, base, NOTHING)[:, 1:].isfinite().all()


def test_no_row_after_the_cut_changes_a_score(evidence):
    """Counts end at the cut, and a live query brings its own rows since then."""
    changed = replace(ROWS, items=np.where(ROWS.times > 200, 7, ROWS.items))
    first, second = (
        replace(evidence, counts=Counts.of(rows[rows.times <= 150], ITEMS, visits=True)).scores(
            everyone(rows[rows.times <= 200], 200), BASE, NOTHING
        )
        for rows in (ROWS, changed)
    )
    assert torch.equal(first, second)


def test_the_fit_learns_what_neither_the_network_nor_a_rule_has_alone(counts):
    targets = mixed_targets()
    lists = Evidence(counts, fitted(counts, targets)).best(QUERIES, BASE, NOTHING, 5, cross_fitted=True)
    assert (lists.items.numpy() == targets[:, None]).any(axis=1).mean() > 0.85


def test_the_fits_gradients_are_those_of_autograd(evidence):
    rng, fold = np.random.default_rng(0), 1
    inputs = torch.from_numpy(rng.normal(size=(5, len(INPUTS), 30))).half()
    gains, padding = np.float32(rng.random((5, 30)) < 0.1) * 0.4, np.tile(np.arange(30) > 25, (5, 1))
    gains[padding] = 0
    examples = fitting.Examples(np.arange(5), inputs, gains, padding)
    found = fitting._gradients(evidence.ranker, fold, examples, np.arange(5))
    weights, biases, outputs = parts = [each[fold].clone().requires_grad_() for each in evidence.ranker]
    sums = weights @ inputs.float()
    scores = sums[:, 0] + outputs @ (sums[:, 1:] + biases[:, None]).relu()
    shares = torch.from_numpy(gains / gains.sum(axis=1, keepdims=True).clip(min=1))
    loss = -(scores.masked_fill(torch.from_numpy(padding), -1e9).log_softmax(1) * shares).sum() / shares.sum()
    torch.testing.assert_close(list(map(torch.from_numpy, found)), list(torch.autograd.grad(loss, parts)))


def test_threads_change_no_list(evidence, monkeypatch):
    alone = evidence.best(QUERIES, BASE, NOTHING, 20)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert same(evidence.best(QUERIES, BASE, NOTHING, 20), alone)


def test_a_fold_does_not_learn_from_the_users_held_out_of_it(counts):
    targets, even = mixed_targets(), QUERIES.users % 4 == 2
    swapped = np.where(even, BASE[:, 1:].argsort()[:, -2] + 1, targets)
    first, second = fitted(counts, targets), fitted(counts, swapped)
    assert torch.equal(first.weights[0], second.weights[0])
    assert not torch.equal(first.weights[1], second.weights[1])


def test_the_fit_follows_its_seed_and_leaves_the_global_streams_alone(counts):
    before = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (fitted(counts, mixed_targets(), seed) for seed in (0, 0, 1))
    assert same(first, again)
    assert not same(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_an_input_that_never_varied_gets_no_weight():
    weights = fitted(Counts.of(ROWS, ITEMS, visits=True, ids_only=True), mixed_targets()).weights
    used = [bool(weights[:, :, INPUTS.index(name)].any()) for name in ("had", "absence", "live", "title all")]
    assert used == [True, False, False, False]


@pytest.mark.parametrize("size", [0, 5])
def test_with_few_queries_the_network_stands(counts, size):
    assert same(fitted(counts, mixed_targets()[:size]), Ranker.plain())


def test_the_network_stands_where_nothing_beats_it(counts):
    assert same(fitted(counts, BASE[:, 1:].argmax(axis=1) + 1), Ranker.plain())


def test_memory_follows_the_rows_on_awkward_data(evidence):
    """One user has 100,000 rows, item 1 is in every history, and a title has 10,000 characters."""
    rng = np.random.default_rng(0)
    users = np.concatenate([np.ones(100_000, int), np.arange(1, 2_001).repeat(2)])
    items = rng.integers(2, N_ITEMS + 1, len(users))
    items[100_000::2] = 1
    rows = table(users, items, rng.integers(0, 10**6, len(users)))
    long = " ".join(f"w{number}" for number in range(2_000))
    counts = Counts.of(rows, replace(ITEMS, titles=[long, long, *ITEMS.titles[2:]]), visits=True)
    assert np.diff(counts.links.offsets).max() == graph.MOST_LINKS
    assert sum(array.nbytes for array in counts.arrays().values()) < 50 * len(rows)
    lists = replace(evidence, counts=counts).best(everyone(rows)[np.arange(3)], BASE[:3], NOTHING, 10)
    assert lists.scores.isfinite().all()
