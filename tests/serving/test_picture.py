import json
import re
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recbole_guesr import load
from recbole_guesr.cli import main
from recbole_guesr.evidence.counts import KINDS
from recbole_guesr.evidence.ranker import Ranker
from recbole_guesr.picture import importance, item_map
from tests.support import Page

HOSTILE = "</title><script>alert(1)</script> $x^$ {{ 7 }} &amp;"


def picture(path, *flags):
    assert main(["picture", str(path), "--output=out/page.html", *flags]) == 0
    return Page("out/page.html")


def flat(page):
    return " ".join(page.text.split())


def test_the_page_shows_the_record_the_map_and_the_python_calls_lists(shop):
    page, model = picture(shop.path), load(shop.path)
    record, text = json.loads(Path(shop.path).with_suffix(".json").read_text()), flat(page)
    for name, result in ({"GUESR": record["test_result"]} | record["baselines"]).items():
        assert name + "".join(f"{each:.4f}" for each in result.values()) in text
    assert [source[:26] for source in page.sources] == ["data:image/svg+xml;base64,"]
    assert len(re.findall(r"\d%", text[text.index("A small ranker") :])) == len(KINDS)
    titles = shop.items.set_index("item")["title"]
    source, buckets = Path("out/page.html").read_text(encoding="utf-8"), model.item_buckets()
    dots = re.findall(r'<circle class="b(\d+)".*? fill="(.*?)"><title>kind\d+ no(\d+)<', source)
    assert {int(item): int(bucket) for bucket, _, item in dots} == buckets.drop([1, 2]).to_dict()
    assert len({dot[:2] for dot in dots}) == len({dot[1] for dot in dots}) == buckets.drop([1, 2]).nunique()
    history = re.search(r"who has had (.*?) · (.*?) · (\w+ no\d+)", text).groups()
    table = model.recommend(history=[int(each.split("no")[1]) for each in history], k=6, explain=True)
    assert "".join(titles[table["item_id"]] + table["because"].to_numpy()) in text


def test_titles_stay_text(shop):
    titles = {3: HOSTILE, 4: "long" * 9_999}
    items = pd.DataFrame({"item": list(titles), "title": list(titles.values())})
    load(shop.path).update(shop.rows[:1], items=items).save("model.pth")
    page = picture("model.pth")
    assert not {"script", "link"} & page.tags
    assert HOSTILE in page.text
    assert r"\x9b2J\u202e茶碗" in page.text
    assert "long" * 51 not in page.text
    assert "Cannot read the run's record, model.json" in page.text


def test_no_user_is_shown_unless_asked_for(trained, sequences):
    path = trained("GUESR")[0]
    assert not re.search(r"\b(u\d+|odd)\b", picture(path).text)
    text = flat(picture(path, "--users=odd"))
    assert "User odd, whose 7 rows end with item i3 · item i4 · item Zoë" in text
    for row in load(path).recommend("odd", k=6, explain=True).itertuples():
        assert f"item {row.item_id}{row.because}" in text


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("GUESR:no-evidence", ["has no evidence ranker", "RecentPop", "item i1"]),
        ("UserKNN", ["not validated epoch by epoch", "has no item vectors", "measured no baselines", "MAE"]),
    ],
)
def test_a_plainer_model_gets_a_page_that_says_what_it_lacks(trained, name, said):
    text = flat(picture(trained(name)[0]))
    assert [each for each in said if each not in text] == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda record: record | {"seed": 1}, "model.json is the record of another run."),
        (lambda record: record | {"valid_curve": 3}, "model.json is damaged"),
        (lambda record: [record], "model.json is damaged"),
        (lambda record: record | {"test_result": None}, "This run had no test rows."),
    ],
)
def test_a_wrong_record_is_named_and_not_shown(trained, change, said):
    path, run = trained("UserKNN")
    shutil.copy(path, "model.pth")
    Path("model.json").write_text(json.dumps(change(run.record)))
    assert main(["picture", "model.pth"]) == 0
    assert said in Page("model.html").text
    assert f"{run.record['test_result']['mae']:.4f}" not in Page("model.html").text


def test_a_baseline_of_the_models_own_name_does_not_take_its_place(trained):
    path, run = trained("UserKNN")
    shutil.copy(path, "model.pth")
    record = run.record | {"test_result": {"mae": 0.25}, "baselines": {"UserKNN": {"mae": 0.75}}}
    Path("model.json").write_text(json.dumps(record))
    assert "UserKNN0.2500 UserKNN0.7500" in flat(picture("model.pth"))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--output=model.pth", "should end in .html"),
        ("--output=model.pth/page.html", "Cannot write to model.pth"),
        ("--users=stranger", "Unknown user 'stranger'"),
        ("--users=" + "u1," * 21, "the limit is 20"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(trained, flag, cause, capsys):
    shutil.copy(trained("UserKNN")[0], "model.pth")
    before = set(Path().iterdir())
    assert main(["picture", "model.pth", flag]) == 2
    assert cause in capsys.readouterr().err
    assert set(Path().iterdir()) == before


def test_a_kinds_share_is_what_changes_under_a_linear_ranker_that_lacks_it(shop):
    model = load(shop.path)
    queries, scorer = importance.sample_users(model._asking.everyone(None)), model.lister.scorer
    rule = {"network": 1.0, "had": 2.0, "demand lately": 3.0}

    def ranked_by(rule):
        return replace(model.lister.reranker(False), ranker=Ranker.plain(rule))

    def tops(rule):
        return map(set, ranked_by(rule).best(queries, scorer.scores(queries).numpy(), 10).items.tolist())

    expected = {}
    for kind, inputs in KINDS.items():
        others = {name: weight for name, weight in rule.items() if name not in inputs}
        expected[kind] = np.mean([len(a - b) / 10 for a, b in zip(tops(rule), tops(others), strict=True)])
    shares = importance.changed_shares(scorer, ranked_by(rule), queries)
    assert shares == pytest.approx(expected, abs=0.005)  # scores that nearly tie may swap
    assert [kind for kind, share in shares.items() if share] == ["network", "own", "trend"]


def test_a_large_catalogue_shows_the_leaders_of_every_bucket():
    rows = np.arange(100_000)
    chosen = item_map.choose_items(rows, np.where(rows < 6, 7, rows % 2))
    assert chosen.index[:4].tolist() == [99_999, 99_998, 5, 99_997]
    assert chosen["bucket"].value_counts().to_dict() == {1: 498, 0: 497, 7: 5}


@pytest.mark.parametrize("noise", [0, 0.1])
def test_similar_items_lie_together_and_labels_keep_apart(noise):
    groups = np.arange(60) % 3
    vectors = np.eye(3)[groups] + np.random.default_rng(0).normal(0, noise, (60, 3))
    dots = item_map.draw(pd.DataFrame({"rows": 1, "bucket": groups, "title": "ten letter"}), vectors)
    places = np.array([dot[:2] for dot in dots])
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.diag([np.inf] * 60)
    assert (groups[distances.argmin(axis=1)] == groups).all()
    labelled = [dot for dot in dots if dot.label]
    assert len(labelled) >= 3
    assert all(abs(a.label_x - b.label_x) > 70 or abs(a.y - b.y) > 11 for a, b in combinations(labelled, 2))
