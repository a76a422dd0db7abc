"""The commands that build the benchmark data and regenerate the tables of results."""

import json
from pathlib import Path

import pytest

from benchmarks import build_data, results
from recbole_guesr.comparison.plan import Roster, Source, enter
from tests.support import walks, without_figures


@pytest.fixture
def clone():
    """Made-up files in S3-Rec's layout."""
    folder = Path("clone/data")
    folder.mkdir(parents=True)
    lines = [" ".join([user, *items]).replace("u", "").replace("i", "") for user, items in walks().items()]
    for name, text in {"Sports_and_Outdoors": "\n".join(lines), "Yelp": "1 10 2 10\r\n2 2 3\r\n\r\n"}.items():
        (folder / f"{name}.txt").write_bytes(text.encode())
        (folder / f"{name}_item2attributes.json").write_text(json.dumps({10: [7, 1, 7], 2: [], 3: [1]}))
    return folder


def test_sequences_become_rows_in_order_with_their_repeats(clone, capsys):
    build_data.main(["clone"])
    rows = Path("dataset/yelp-s3/yelp-s3.inter").read_text().splitlines()
    assert rows[1:] == ["1\t10\t1", "1\t2\t2", "1\t10\t3", "2\t2\t1", "2\t3\t2"]
    assert Path("dataset/yelp-s3/yelp-s3.item").read_text().splitlines()[1:] == ["2\t", "3\t1", "10\t7 1 7"]
    assert "5 rows, NOT the same" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("clone/data/Yelp.txt", "1 2 3\n<html>\n", "line 2"),
        ("clone/data/Yelp_item2attributes.json", '{"1": [2', "Yelp_item2attributes.json"),
        ("dataset/yelp-s3/yelp-s3.item", "mine", "holds other data"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_written(clone, path, text, message):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    with pytest.raises(SystemExit, match=message):
        build_data.main(["clone"])
    assert not Path("dataset/sports").exists()


def test_a_whole_table_reuses_the_runs_of_its_parts(clone, monkeypatch, capsys):
    without_figures(monkeypatch)
    table = {"datasets": ["sports"], "rows": ["PCTM", "Pop"], "baseline": "Pop", "seeds": [1, 2]}
    monkeypatch.setattr(results, "TABLES", {"tiny": table})
    build_data.main([str(clone)])
    results.main(["tiny", "--models", "PCTM"])
    assert not Path("results/tiny").exists()
    results.main(["tiny"])
    assert "PCTM vs Pop" in Path("results/tiny/results.md").read_text(encoding="utf-8")
    assert len(list(Path("results/saved").glob("*.pth"))) == 2


def test_every_row_has_settings_that_its_model_takes(clone):
    build_data.main(["clone"])
    assert {label for table in results.TABLES.values() for label in table["rows"]} == set(results.ROWS)
    sections = {
        label: results.row_settings(label, "sports", results.parse(["list"])) for label in results.ROWS
    }
    roster = Roster.of({label: row["model"] for label, row in results.ROWS.items()})
    entrants = dict(enter(roster, [Source({"dataset": "sports"} | sections, False)]))
    assert entrants["no-capsules"]["n_interests"] == 0
    assert "n_interests" not in entrants["network"]
