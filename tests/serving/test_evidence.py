from datetime import date, datetime, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

from recbole_guesr import UserError, load, train
from recbole_guesr.cli import main
from recbole_guesr.data.queries import Queries
from recbole_guesr.evidence import candidates, scoring
from recbole_guesr.evidence.candidates import CANDIDATES
from recbole_guesr.evidence.counts import INPUTS
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.models.guesr import GUESR
from recbole_guesr.training.run import run
from tests.serving.conftest import SMALL
from tests.support import config_for, shop_rows

FAMILIES = ["guesr", "knn", "own"]
END = 1_700_000_000
NEW = ["new0", "new1", "new2"]


class Mine(GUESR):
    pass


def every_input_counts(*_):
    """On so few rows, a fit might settle on the network alone, and hide a wrong input."""
    weights = np.random.default_rng(1).uniform(0.05, 0.3, len(INPUTS))
    ranker = Ranker.plain(dict(zip(INPUTS, weights, strict=True)))
    ranker.weights[:, 1, INPUTS.index("network")] = ranker.weights[:, 1, INPUTS.index("absence")] = 1
    ranker.biases[:, 0], ranker.outputs[:, 0] = -5, 1
    return ranker


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A function from a family to its run, its path and its `Recommender`, on more items than candidates."""
    folder, random, found = tmp_path_factory.mktemp("shop"), np.random.default_rng(0), {}
    walks = (random.integers(300, size=(150, 1)) + random.integers(1, 4, (150, 12)).cumsum(1)) % 300
    times = END - 3600 * np.sort(random.integers(1, 9_000, walks.shape))[:, ::-1]
    times[0, -1] = END
    users = np.arange(150).repeat(12)
    rows = pd.DataFrame({"user_id": users, "item_id": walks.ravel(), "timestamp": times.ravel()})
    rows.to_csv(folder / "rows.csv", index=False)
    ids = [*np.unique(walks), "blank", *NEW]
    titles = [f"kind{place // 10 % 30} shade{place % 7}" for place in range(len(ids))]
    titles[ids.index("blank")] = ""
    pd.DataFrame({"item_id": ids, "title": titles}).to_csv(folder / "items.csv", index=False)

    def serve(family):
        if family not in found:
            model = {"guesr": "GUESR", "knn": "UserKNN", "own": Mine}[family]
            settings = {"variant": "evidence"} if family == "knn" else SMALL["GUESR"] | {"epochs": 1}
            settings |= {"dataset": str(folder / "rows.csv"), "items": str(folder / "items.csv")}
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("recbole_guesr.evidence.stored.fit", every_input_counts)
                done = run(config_for(model, protocol="loo", checkpoint_dir=folder / family, **settings))
            path = Path(done.record["checkpoint"])
            found[family] = done, path, load(path, model_class=Mine if family == "own" else None)
        return found[family]

    serve.rows, serve.items = folder / "rows.csv", folder / "items.csv"
    return serve


def items(table):
    return table["item_id"].tolist()


def live_order(done, user, history, monkeypatch, times=None, at=END):
    """The trained model's order of the items with rows, and their scores, for one query."""
    dataset, model = done.loaders[0].dataset, done.trainer.model.eval()
    numbers = torch.tensor(dataset.token2id("item_id", history))
    users = torch.tensor([dataset.token2id("user_id", user) if user else 0])
    row = {"user_id": users}
    if hasattr(model, "observe"):
        model.observe(Interaction({"user_id": users.expand(len(numbers)), "item_id": numbers}))
    else:
        window = numbers[-model.max_seq_length :]
        row |= {"item_id_list": window[None], "item_length": torch.tensor([len(window)])}
    query = Queries(users.numpy(), numbers.numpy(), np.array([0, len(numbers)]), times, np.array([at]))
    monkeypatch.setattr(model, "_queries", lambda _: query)
    scores, order = model.full_sort_predict(Interaction(row))[0].sort(descending=True, stable=True)
    assert model.predict(Interaction(row | {"item_id": order[3:4]})) == scores[3]
    return dataset.id2token("item_id", order[scores > -torch.inf]).tolist(), scores[scores > -torch.inf]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("user", "at"), [("7", None), ("7", END + 10**7), (None, None)])
def test_lists_are_in_the_order_of_the_live_models_scores(family, user, at, served, monkeypatch):
    done, _, model = served(family)
    rows = pd.read_csv(served.rows, dtype={"item_id": str}).query("user_id == 7")
    history, times = rows["item_id"].tolist(), rows["timestamp"].to_numpy() if user else None
    order, scores = live_order(done, user, history, monkeypatch, times, at or END)
    table = model.recommend(user, 1_000, history=None if user else history, at=at, exclude=NEW)
    assert len(order) > CANDIDATES
    assert items(table) == order
    assert table["score"].tolist() == pytest.approx(scores.tolist(), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_exclusions_take_no_places_and_keep_the_order(family, served):
    model = served(family)[2]
    whole, other = (items(model.recommend(user, 1_000)) for user in ("7", "8"))
    for k in (5, 50, CANDIDATES, CANDIDATES + 1):
        assert items(model.recommend("7", k)) == whole[:k]
    for gone in (3, CANDIDATES - 2, CANDIDATES + 2):
        assert items(model.recommend("7", 5, exclude=whole[:gone])) == whole[gone : gone + 5]
        both = model.recommend(["8", "7"], 5, exclude={"7": whole[:gone]})
        assert items(both) == other[:5] + whole[gone : gone + 5]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_ranker_orders_the_allowed_items_as_if_all_items_were_its_candidates(family, served, monkeypatch):
    model = served(family)[2]
    whole, other = (items(model.recommend(user, 1_000)) for user in ("7", "8"))
    few = whole[::-7]
    found = items(model.recommend("7", 1_000, allow=few))
    assert found != few[::-1]
    assert items(model.recommend(["8", "7"], 5, allow={"7": few})) == other[:5] + found[:5]
    assert items(model.recommend("7", 9, allow=few, exclude=found[:-2])) == found[-2:]
    assert items(model.recommend("7", 9, allow=few[:2])) == [item for item in found if item in few[:2]]
    for module in (candidates, scoring):
        monkeypatch.setattr(module, "CANDIDATES", 400)
    monkeypatch.setattr(scoring, "_TIE_BREAKS", 0)
    assert found == [item for item in items(model.recommend("7", 1_000)) if item in few]


def test_a_call_decides_whether_seen_items_are_candidates(served):
    model = served("guesr")[2]
    shown, hidden = (items(model.recommend(history=["3", "4"], k=999, exclude_seen=each)) for each in (0, 1))
    assert sorted([*shown, "blank"]) == sorted(model.item_ids)
    assert set(shown) - set(hidden) == {"3", "4"}


def test_the_time_of_asking_has_many_forms_and_changes_the_scores(served, capsys):
    _, path, model = served("guesr")
    assert model.recommend("0").equals(model.recommend("0", at=END))
    later = model.recommend("0", at=1_709_251_200)
    assert not later.equals(model.recommend("0"))
    days = date(2024, 3, 1), datetime(2024, 3, 1, tzinfo=timezone.utc), np.datetime64("2024-03-01")
    for at in ("2024-03-01", "2024-03-01 01:00+01:00", pd.Timestamp("2024-03-01"), *days):
        assert model.recommend("0", at=at).equals(later)
    pd.testing.assert_frame_equal(next(model.recommend_all(at="2024-03-01"))[:10], later, atol=1e-4)
    for at in ("2024-03-01", "1709251200"):
        assert main(["recommend", str(path), "--users=0", f"--at={at}"]) == 0
        assert capsys.readouterr().out.split()[1].endswith(f",{later['score'][0]:.7g}")


@pytest.mark.parametrize(
    ("at", "message"),
    [
        *[(at, "2023-11-14 22:13:20 or later") for at in (END - 1, "2023-11-14", np.nan, np.inf)],
        *[(at, "is not a date") for at in ("soon", "01/03/2024", True)],
        (2024, "too small"),
    ],
)
def test_a_wrong_time_is_refused_before_any_list(at, message, served):
    with pytest.raises(UserError, match=message):
        served("guesr")[2].recommend_all(at=at)


@pytest.mark.filterwarnings("error:Skipped unknown", "error:.*no known item")
@pytest.mark.parametrize("family", FAMILIES)
def test_an_item_without_rows_is_known_everywhere(family, served):
    model = served(family)[2]
    assert model.item_ids[-4:] == ["blank", *NEW]
    assert sorted(items(model.recommend("7", allow=NEW, exclude="new1"))) == ["new0", "new2"]
    assert items(model.recommend(history=["3", "new0"], allow=["new0", "new1"])) == ["new1"]
    titles = pd.read_csv(served.items, dtype=str).set_index("item_id")["title"]
    [match] = items(model.recommend(history="new0", k=1))
    assert set(titles[match].split()) & set(titles["new0"].split())
    assert len(model.similar_items("new0", 3)) == (0 if family == "knn" else 3)


def test_an_item_without_rows_has_a_vector_but_no_edge_or_bucket(served):
    model = served("guesr")[2]
    assert model.item_vectors().index.tolist() == model.item_ids
    assert model.item_buckets().index.tolist() == model.item_ids[:-4]
    assert model.graph_neighbours("new0").empty


def test_an_item_with_neither_rows_nor_text_says_nothing_of_a_history(served):
    model = served("guesr")[2]
    with pytest.warns(UserWarning, match="'0', '1' has no known item"):
        found = items(model.recommend(history=[["blank"], []]))
    assert found[:10] == found[10:]
    assert "blank" not in items(model.similar_items("new0", 999))


@pytest.mark.filterwarnings("ignore:.*no known item")
@pytest.mark.parametrize("exclude_seen", [False, True])
def test_an_index_that_misses_nothing_gives_the_exact_lists_without_every_score(
    exclude_seen, served, monkeypatch
):
    _, path, model = served("guesr")
    monkeypatch.setattr("recbole_guesr.serving.loading.FEWEST_INDEXED", 0)
    monkeypatch.setattr("recbole_guesr.serving.retrieval.SHORTLISTED", 300)
    indexed, users = load(path, index="approximate"), [str(user) for user in range(70)]
    whole = items(model.recommend("7", 1_000, exclude_seen=exclude_seen))
    calls = [{"users": users}, {"history": [[], ["new0", "3"]]}, {"users": "7", "k": CANDIDATES + 1}]
    calls += [{"users": "7", "allow": whole[::9]}, {"users": "7", "exclude": whole[:-3]}]
    for call in calls:
        found, exact = (each.recommend(**call, exclude_seen=exclude_seen) for each in (indexed, model))
        assert len(found) == len(exact)
        if "exclude" not in call:  # which the index takes out before the ranker chooses
            pd.testing.assert_frame_equal(found, exact, atol=1e-3)
    monkeypatch.setattr("recbole_guesr.serving.retrieval.SHORTLISTED", 100)
    monkeypatch.setattr("recbole_guesr.serving.guesr_scorer.GUESRScorer.scores", None)
    assert len(indexed.recommend(users)) == 700


def test_a_tested_model_serves_the_period_after_all_its_rows(monkeypatch):
    """Under `future` its counts stop before the test period, in which "late" is first sold."""
    rows = shop_rows(users=30, items=40, visits=4)
    rows.loc[len(rows)] = "u0", "late", 1_730_000_000
    rows.loc[len(rows)] = "u0", "i0", 4_070_908_800
    monkeypatch.setattr("recbole_guesr.evidence.stored.fit", lambda *_: Ranker.plain({"live": 1.0}))
    model = load(train("UserKNN", rows, variant="evidence", protocol="future")["checkpoint"])
    assert [model.recommend("u1", 1, at=at)["score"][0] for at in (None, "2025-01-01")] == [0, 1]
    assert items(model.recommend("u1", allow=["late"])) == ["late"]
    with pytest.warns(UserWarning, match="no known item"):
        lists = [
            model.recommend(history=["late"], allow=["late", "i0"], exclude_seen=each)
            for each in (False, True)
        ]
    assert list(map(items, lists)) == [["i0", "late"], ["i0"]]


def test_no_cut_or_missing_part_of_the_evidence_is_served(served):
    checkpoint = torch.load(served("guesr")[1])
    stored = checkpoint["other_parameter"]["evidence"]
    for part in (stored, stored["counts"], stored["ranker"]):
        for name, whole in list(part.items()):
            if not isinstance(whole, torch.Tensor) or not whole.ndim or not len(whole):
                continue
            for damaged in (None, whole[:-1], whole[..., :-1]):
                part[name] = damaged
                path = f"{name}-{getattr(damaged, 'shape', None)}.pth"
                torch.save(checkpoint, path)
                with pytest.raises(UserError, match="is damaged"):
                    load(path)
            part[name] = whole
