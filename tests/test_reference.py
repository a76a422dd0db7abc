from argparse import ArgumentParser

import griffe
import pytest

from tools.reference import api, commands, pages
from tools.reference.text import Undescribed


def test_the_committed_pages_are_what_the_code_gives():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `make reference`, and commit the result."


def test_a_flag_without_help_is_refused():
    with pytest.raises(Undescribed, match="--depth"):
        commands.rows([ArgumentParser().add_argument("--depth")])


def test_an_argument_that_the_docstring_leaves_out_is_refused():
    code = 'def fit(rows, depth):\n    """Fit.\n\n    Args:\n        rows: the data.\n    """'
    with (
        griffe.temporary_visited_module(code, docstring_parser="google") as module,
        pytest.raises(Undescribed, match="does not describe depth"),
    ):
        list(api.entry(module["fit"]))
