import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

from recbole_guesr import UserError, load, train
from recbole_guesr.cli import main
from recbole_guesr.serving import lister, search, tabulator
from tests.serving.conftest import NETWORK, SMALL
from tests.support import rows_of, write_dataset

FAMILIES = [NETWORK, "KMeansCF"]


def own_scores(run, user, history):
    """{item: score} from the trained RecBole model, one query at a time. User None is unknown."""
    dataset, model = run.loaders[0].dataset, run.trainer.model.eval()
    row = {"user_id": torch.tensor([dataset.token2id("user_id", user) if user else 0])}
    items = torch.tensor(dataset.token2id("item_id", history))
    if hasattr(model, "observe"):
        rows = {
            "user_id": row["user_id"].expand(len(items)),
            "item_id": items,
            "rating": torch.ones(len(items)),
        }
        model.observe(Interaction(rows))
    else:
        window = items[-model.max_seq_length :]
        row |= {"item_id_list": window[None], "item_length": torch.tensor([len(window)])}
    with torch.no_grad():
        scores = model.full_sort_predict(Interaction(row)).flatten().tolist()
    return dict(zip(dataset.field2id_token["item_id"][1:], scores[1:], strict=True))


def assert_top(table, scores, k, hidden=()):
    """Items with equal scores may come in any order."""
    scores = {item: score for item, score in scores.items() if item not in hidden}
    best = pytest.approx(sorted(scores.values(), reverse=True)[:k], abs=1e-5)
    assert table["score"].tolist() == best
    assert [scores[item] for item in table["item_id"]] == best
    assert table["item_id"].is_unique
    assert table["rank"].tolist() == list(range(1, len(table) + 1))


def parsed(text):
    return pd.read_csv(io.StringIO(text), dtype={"query": str, "item_id": str}, keep_default_na=False)


@pytest.mark.parametrize("name", [NETWORK, "UserKNN", "KMeansCF", "PCAGAKM", "GACF"])
def test_every_user_gets_the_top_of_the_models_own_ranking(name, trained, sequences):
    path, run = trained(name)
    table = load(path).recommend(list(sequences), k=7)
    assert table["query"].unique().tolist() == list(sequences)
    for user, history in sequences.items():
        assert_top(table[table["query"] == user], own_scores(run, user, history), 7, hidden=history)


def test_a_new_process_with_no_data_set_prints_the_same(trained, sequences):
    path, run = trained(NETWORK)
    code = "import sys, recbole_guesr.cli as c; c.main(); assert not {'faiss', 'numba'} & set(sys.modules)"
    command = [sys.executable, "-c", code, "recommend", path, "--all", "--k=3"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    table = parsed(done.stdout.replace("'=", "="))
    assert list(table) == ["query", "rank", "item_id", "score"]
    assert done.stderr.startswith("warning: An apostrophe stands before '=1+1', which") == (
        "'=" in done.stdout
    )
    for user, history in sequences.items():
        assert_top(table[table["query"] == user], own_scores(run, user, history), 3, hidden=history)


@pytest.mark.parametrize("name", FAMILIES)
def test_new_histories_go_alone_or_in_a_batch(name, trained, sequences):
    path, run = trained(name)
    model, histories = load(path), {"long": sequences["u1"] + sequences["u2"], "short": ["007"]}
    named, numbered = model.recommend(history=histories), model.recommend(history=list(histories.values()))
    for number, (key, history) in enumerate(histories.items()):
        batched = named[named["query"] == key], numbered[numbered["query"] == str(number)]
        for table in (*batched, model.recommend(history=history)):
            assert_top(table, own_scores(run, None, history), 10, hidden=history)


@pytest.mark.parametrize("name", FAMILIES)
def test_filters_narrow_the_candidates(name, trained, sequences):
    path, run = trained(name)
    model, history = load(path), sequences["odd"]
    scores = own_scores(run, "odd", history)
    assert_top(model.recommend("odd", k=10**9), scores, len(scores), hidden=history)
    assert_top(model.recommend("odd", k=999, exclude_seen=False, exclude="i8"), scores, 999, hidden=["i8"])
    narrowed = model.recommend("odd", allow=["i1", "i2", "i2", "i3", "i8"], exclude=["i8"])
    assert_top(narrowed, {item: scores[item] for item in ("i1", "i2")}, 10)
    assert model.recommend("odd", allow=[]).empty
    assert model.recommend([]).empty


def test_all_users_come_in_blocks_that_change_nothing(trained, monkeypatch):
    model = load(trained("UserKNN")[0])
    at_once = model.recommend(model.user_ids)
    monkeypatch.setattr(tabulator, "QUERIES_PER_BLOCK", 20)
    monkeypatch.setattr(search, "SCORES_AT_ONCE", 200)
    blocks = list(model.recommend_all())
    assert len(blocks) == 3
    pd.testing.assert_frame_equal(pd.concat(blocks, ignore_index=True), at_once)


@pytest.mark.parametrize("name", FAMILIES)
def test_similar_items_are_those_of_highest_cosine(name, trained):
    path, run = trained(name)
    own, ids = run.trainer.model.eval(), run.loaders[0].dataset.field2id_token["item_id"].tolist()
    vectors = own.item_vectors() if name == NETWORK else torch.tensor(own.training_matrix.toarray().T)
    table = load(path).similar_items(["i5", 7], k=20)
    for item in ("i5", "7"):
        cosines = torch.cosine_similarity(vectors, vectors[ids.index(item)][None]).tolist()
        scores = {other: cosine for other, cosine in zip(ids[1:], cosines[1:], strict=True) if cosine}
        assert_top(table[table["query"] == item], scores, 20, hidden=[item])


def test_an_unknown_item_in_a_history_is_named_and_skipped(trained):
    model = load(trained(NETWORK)[0])
    with pytest.warns(UserWarning, match=r"'07', '\[PAD\]' in a history"):
        table = model.recommend(history=np.array(["i1", "07", "i2", "[PAD]"]))
    pd.testing.assert_frame_equal(table, model.recommend(history=["i1", "i2"]))


@pytest.mark.parametrize("name", ["GUESR", NETWORK, "UserKNN"])
def test_a_history_with_no_known_item_gets_what_is_popular_now(name, sequences):
    day, now = 86_400, 1_700_000_000
    rows = [(user, item, 1, now - (900 - time % 50) * day) for user, item, _, time in rows_of(sequences)]
    for item, buyers, age in (("hit", 9, 0), ("second", 6, 0), ("past", 40, 2_000)):
        rows += [(f"{item}{buyer}", item, 1, now - age * day) for buyer in range(buyers)]
    write_dataset(rows)
    model, _, variant = name.partition(":")
    model = load(train(model, "shop", variant=variant or None, protocol="loo", **SMALL[model])["checkpoint"])
    with pytest.warns(UserWarning, match="History 'a', 'c' has no known item|Skipped") as warned:
        table = model.recommend(history={"a": ["x"], "b": ["i1"], "c": []}, k=1, exclude={"c": ["hit"]})
    assert len(warned) == 2
    assert table["item_id"].tolist() == ["hit", model.recommend(history="i1")["item_id"][0], "second"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give users, a history, or both"),
        ({"users": "u1", "k": 0}, "k=0"),
        ({"users": ["u1", "u2"], "history": ["i1", "i2"]}, r"users \(2\) and of histories \(1\) differ"),
    ],
)
def test_a_wrong_query_is_explained(arguments, message, trained):
    with pytest.raises(UserError, match=message):
        load(trained(NETWORK)[0]).recommend(**arguments)


def test_the_command_keeps_ids_exact_and_formulas_inert(trained, capsys, tmp_path):
    (tmp_path / "stock.txt").write_text("007\r\nZoë\r\nsold out\r\n", encoding="utf-8-sig")
    flags = ["--similar_to==1+1", '--allow="a,""b",7', "--allow_file=stock.txt", "--exclude=7"]
    assert main(["recommend", str(trained(NETWORK)[0]), *flags]) == 0
    printed = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert {(row["query"], row["item_id"]) for row in rows} == {
        ("'=1+1", each) for each in ("007", "Zoë", 'a,"b')
    }
    assert "warning: Skipped unknown item 'sold out' in allow" in printed.err


def test_the_command_can_keep_seen_items(trained, capsys):
    flags = ["--history=i1,i2", "--allow=i2", "--exclude_seen=false"]
    assert main(["recommend", str(trained(NETWORK)[0]), *flags]) == 0
    assert parsed(capsys.readouterr().out)["item_id"].tolist() == ["i2"]


@pytest.mark.parametrize("flag", ["--similar_to=i1,nobody", "--similar_to=nobody"])
def test_the_command_prints_no_table_after_a_mistake(flag, trained, capsys):
    assert main(["recommend", str(trained(NETWORK)[0]), flag]) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "'nobody'" in printed.err


@pytest.mark.parametrize("rules", [{}, {"exclude_seen": False, "exclude": ["i3", "i9"]}, {"k": 100}])
def test_a_large_job_is_screened_and_gives_the_same_lists(rules, trained, monkeypatch):
    path, _ = trained(NETWORK)
    expected = pd.concat(load(path).recommend_all(**rules))
    monkeypatch.setattr(lister, "FEWEST_SCREENED", 0)
    monkeypatch.setattr(lister.GUESRScorer, "scores", None)
    pd.testing.assert_frame_equal(pd.concat(load(path).recommend_all(**rules)), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["GUESR", "UserKNN"])
def test_an_item_of_a_filtered_row_is_hidden_but_is_no_input(name, sequences):
    kept = [(user, item, 5, time) for user, item, _, time in rows_of(sequences)]
    disliked = sorted(set(sequences["u2"]) - set(sequences["u1"]))
    models = []
    for rows in (kept, kept + [("u1", item, 1, 1_800_000_000) for item in disliked]):
        write_dataset(rows)
        record = train(name, "shop", val_interval={"rating": "[3,inf)"}, **SMALL[name])
        models.append(load(record["checkpoint"]))
    clean, filtered = models
    assert filtered.recommend("u1", 99).equals(clean.recommend("u1", 99, exclude=disliked))
    assert filtered.recommend("u3", 99).equals(clean.recommend("u3", 99))
    assert len(filtered.recommend("u1", 99, exclude_seen=False)) == len(filtered.item_ids)


def test_the_file_remembers_that_seen_items_are_candidates(sequences, capsys):
    write_dataset(rows_of(sequences))
    path = train("UserKNN", "shop", protocol="loo", exclude_seen=False)["checkpoint"]
    model = load(path)
    assert model.recommend("odd", allow="i3")["item_id"].tolist() == ["i3"]
    assert model.recommend("odd", allow="i3", exclude_seen=True).empty
    assert len(next(model.recommend_all(allow="i3"))) == len(sequences)
    capsys.readouterr()
    assert main(["recommend", path, "--users=odd", "--allow=i3"]) == 0
    assert parsed(capsys.readouterr().out)["item_id"].tolist() == ["i3"]


@pytest.mark.parametrize("k", [1, 5, 20])
def test_a_short_list_is_the_start_of_a_long_one(k, trained):
    model = load(trained("UserKNN")[0])
    for ask, ids in ((model.recommend, model.user_ids), (model.similar_items, model.item_ids)):
        long = ask(ids, 50)
        assert long.duplicated(["query", "score"]).any()
        assert ask(ids, k).equals(long[long["rank"] <= k].reset_index(drop=True))


def test_the_model_offers_its_vectors_buckets_neighbours_and_settings(trained):
    path, run = trained(NETWORK)
    model, own = load(path), run.trainer.model.eval()
    ids = run.loaders[0].dataset.field2id_token["item_id"].tolist()
    vectors, before = model.item_vectors(), model.recommend("u1")
    assert vectors.index.tolist() == ids[1:]
    assert vectors.to_numpy().tolist() == own.item_vectors()[1:].tolist()
    vectors.iloc[:] = 0
    assert model.recommend("u1").equals(before)
    stored = torch.load(path)["other_parameter"]["model_file"]["model"]["buckets"]
    assert model.item_buckets().to_dict() == dict(zip(ids[1:], stored.tolist(), strict=True))
    edges = (each[ids.index("i5")].tolist() for each in (own.graph_layer.neighbours, own.graph_layer.weights))
    weights = {ids[end]: weight for end, weight in zip(*edges, strict=True) if weight}
    assert_top(model.graph_neighbours("i5", 4), weights, 4)
    assert (model.settings["hidden_size"], model.settings["device"]) == (16, "cpu")


def test_a_knn_model_says_that_it_has_no_vectors_or_graph(trained):
    model = load(trained("UserKNN")[0])
    for call in (model.item_vectors, model.item_buckets, lambda: model.graph_neighbours("i5")):
        with pytest.raises(UserError, match="UserKNN file holds no"):
            call()
