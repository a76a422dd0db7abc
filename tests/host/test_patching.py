import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
import recbole.utils

from recbole_guesr import register
from recbole_guesr.host import patching
from recbole_guesr.host.repairs import REPAIRS

PAGE = (Path(__file__).parents[2] / "docs/how-it-works/recbole.md").read_text(encoding="utf-8")


def first_cells(heading):
    section = PAGE.split(f"## {heading}\n")[1]
    return re.findall(r"^\| (.*?) \|", section.split("---|\n")[1].split("\n\n")[0], re.M)


def test_the_manual_lists_every_patch_and_there_are_at_most_twenty():
    register()
    patched = {
        f"`{name.removeprefix('recbole.')}`" for name in patching.PATCHES if name.startswith("recbole.")
    }
    assert patched == set(first_cells("The patches"))
    assert len(patched) <= 20


def test_the_manual_lists_every_repaired_model():
    assert set(", ".join(first_cells("Repairs to stock models")).split(", ")) == set(REPAIRS)


def test_a_name_cannot_be_patched_twice_even_through_another_module():
    register()
    with pytest.raises(RuntimeError, match="patched already"):
        patching.wrap(recbole.utils, "get_tensorboard", print)


@pytest.mark.parametrize(("patch", "elsewhere"), [(patching.replace, max), (patching.substitute, min)])
def test_only_replace_reaches_modules_that_imported_the_name(monkeypatch, patch, elsewhere):
    home, importer = ModuleType("home"), ModuleType("importer")
    home.choose = importer.choose = min
    monkeypatch.setitem(sys.modules, "importer", importer)
    monkeypatch.setattr(patching, "PATCHES", {})
    patch(home, "choose", max)
    assert (home.choose, importer.choose) == (max, elsewhere)


def test_a_passing_change_is_undone_after_an_error():
    class Library:
        kept = 1

    with (
        pytest.raises(ZeroDivisionError),
        patching.during(Library, "kept", 2),
        patching.during(Library, "added", 2),
    ):
        Library.kept / (Library.kept - Library.added)
    assert (Library.kept, hasattr(Library, "added")) == (1, False)
