import importlib
import sys
from pathlib import Path

import pytest
from recbole.model.general_recommender.bpr import BPR

from recbole_guesr import enhance
from recbole_guesr.comparison import fingerprint as fingerprints
from recbole_guesr.comparison.fingerprint import fingerprint
from recbole_guesr.training import record

CELL = """
import functools, logging, re, threading
import torch
from recbole.model.sequential_recommender.sasrec import SASRec
import own_helpers

SCALE = {"loss": 11}
TABLE = torch.tensor([12])
CLUTTER = [logging.getLogger(), re.compile("a"), threading.Lock(), {"a", "b"}]

@functools.cache
def cached(x=13):
    return x

class Block(torch.nn.Module):
    @staticmethod
    def size():
        return 14

class Base(SASRec):
    @property
    def depth(self):
        return 15

class Mine(Base):
    width = 16
    step = functools.partial(max, 17)

    @torch.no_grad()
    def predict(self, batch):
        import own_late
        return [SCALE for _ in batch], TABLE, CLUTTER, cached(), Block(), own_helpers.f(), own_late.N, 18

def unrelated():
    return 99
"""
FILES = {"own_helpers": "def f():\n    return g()\ndef g():\n    return 19\n", "own_late": "N = 20\n"}


@pytest.fixture
def defined(monkeypatch):
    """The class as a new session's notebook defines it, with `old` replaced by `new` in all of its code."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def define(old="", new=""):
        for name, text in FILES.items():
            Path(f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        names = {"__name__": "__main__"}
        exec(CELL.replace(old, new), names)
        return names["Mine"]

    yield define
    for name in FILES:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("number", range(11, 21))
def test_an_edit_to_anything_that_the_class_uses_changes_it(number, defined):
    assert fingerprint(defined()) != fingerprint(defined(str(number), "0"))


@pytest.mark.parametrize("edit", [(), ("99", "0"), ("class Mine", "# a comment\n\nclass Mine")])
def test_other_code_and_comments_leave_it_alone(edit, defined):
    assert fingerprint(defined()) == fingerprint(defined(*edit))


def test_an_enhanced_class_follows_its_backbone(defined):
    assert fingerprint(enhance(defined())) == fingerprint(enhance(defined()))
    assert fingerprint(enhance(defined())) != fingerprint(enhance(defined("18", "0")))


def test_a_file_edited_after_its_import_counts_as_it_was_loaded(defined):
    mine = defined()
    before = fingerprint(mine)
    Path("own_helpers.py").write_text("def f():\n    return 0\n")
    assert fingerprint(mine) == before


@pytest.mark.parametrize("upgraded", ["torch", "recbole", "recbole_guesr"])
def test_an_upgrade_changes_it(upgraded, monkeypatch):
    """A checkout of ours or of RecBole's changes without a new version number."""
    before, version, digest = fingerprint(BPR), record.version, fingerprints._package_digest
    monkeypatch.setattr(fingerprints, "_environment", fingerprints._environment.__wrapped__)
    if upgraded == "torch":
        monkeypatch.setattr(record, "version", lambda name: "99" if name == upgraded else version(name))
    else:
        monkeypatch.setattr(
            fingerprints, "_package_digest", lambda name: "new" if name == upgraded else digest(name)
        )
    assert fingerprint(BPR) != before
