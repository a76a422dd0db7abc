"""Run the examples of some pages in order. A block that starts with `# name` is a file."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from recbole_guesr.cli import main
from tests.support import rows_of, walks, without_figures, write_dataset

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    ("page", "examples"),
    [
        ("guides/comparing.md", 4),
        ("guides/tuning.md", 3),
        ("start/own-data.md", 5),
        ("guides/own-model.md", 4),
    ],
)
def test_examples_run(page, examples, monkeypatch):
    write_dataset(rows_of(walks()))
    write_dataset(rows_of(walks()), "ml-100k")  # it wins over RecBole's larger copy
    ratings = [",".join(str(cell).lstrip("ui") for cell in row) for row in rows_of(walks())]
    Path("ratings.csv").write_text("\n".join(["userId,movieId,rating,timestamp", *ratings]))
    Path("movies.csv").write_text('movieId,title,genres\n1,"Up, Up",Drama|War\n3,Down,Drama\n')
    without_figures(monkeypatch)
    statuses = []
    for language, block in re.findall(r"```(\w*)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S):
        if block.startswith("# "):
            Path(block.splitlines()[0][2:]).write_text(block)
        elif language == "sh":
            statuses += [main(shlex.split(line)[1:]) for line in block.splitlines()]
        elif language == "python":
            exec(block, {"__name__": "example"})
            statuses.append(0)
    assert statuses == [0] * examples
    assert "failed" not in "".join(path.read_text() for path in Path().glob("*/*.csv"))


@pytest.mark.parametrize(
    "page", sorted([*DOCS.parent.glob("*.md"), *DOCS.rglob("*.md")]), ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_worked_batch_is_what_the_code_makes():
    blocks = re.findall(r"```pycon\n(.*?)```", (DOCS / "how-it-works/packing.md").read_text("utf-8"), re.S)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "packing", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted
    assert not failed
