"""Run the examples of two pages in order. A block that starts with `# name` is a file."""

import re
import shlex
import sys
from multiprocessing import spawn
from pathlib import Path

import pytest

from recbole_guesr.cli import main
from recbole_guesr.experiments import report
from tests.support import rows_of, walks, write_dataset

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("page", "examples"), [("comparing.md", 4), ("tuning.md", 6)])
def test_examples_run(page, examples, monkeypatch):
    write_dataset(rows_of(walks()))
    monkeypatch.setattr(report, "render", lambda *_: "")
    # `exec` changes these for the rest of its process.
    monkeypatch.setattr(sys, "argv", [""])
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(spawn, "get_preparation_data", spawn.get_preparation_data)
    statuses = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S):
        if block.startswith("# "):
            Path(block.splitlines()[0][2:]).write_text(block)
        elif language == "sh":
            statuses += [main(shlex.split(line)[1:]) for line in block.splitlines()]
        elif language == "python":
            exec(block, {})
            statuses.append(0)
    assert statuses == [0] * examples
    assert "failed" not in "".join(path.read_text() for path in Path().glob("*/*.csv"))
