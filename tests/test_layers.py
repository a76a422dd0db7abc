import ast
import subprocess
import sys
from pathlib import Path

import pytest

import recbole_guesr

PACKAGE = Path(recbole_guesr.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"tuning"},
    {"comparison"},
    {"updating"},
    {"training"},
    {"models"},
    {"loaders"},
    {"metrics"},
    {"host"},
    {"server", "picture"},
    {"serving"},
    {"evidence"},
    {"graph", "sequence", "neighbours", "conversion"},
    {"data"},
    {"settings"},
    {"cells", "compiled", "files", "memory", "migration", "pages", "ranking", "workers"},
    {"__version__", "errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(PACKAGE.rglob("*.py"))


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_code_imports_only_from_layers_below_its_own():
    upward = [
        (path.name, name)
        for path in SOURCES
        for name in imports_of(path)
        if name.startswith("recbole_guesr.")
        and name.split(".")[1] != part_of(path)
        and DEPTH[name.split(".")[1]] <= DEPTH[part_of(path)]
    ]
    # `load` imports two only for a file whose model must be built again by RecBole, and `Recommender.update`
    # imports its work when it is called.
    assert sorted(upward) == [
        ("loading.py", "recbole_guesr.models.restored.from_rows"),
        ("loading.py", "recbole_guesr.training.reopening.reopen"),
        ("recommender.py", "recbole_guesr.updating.update.updated"),
    ]


def test_array_code_does_not_import_recbole():
    below_host = [path for path in SOURCES if DEPTH[part_of(path)] > DEPTH["host"]]
    assert below_host
    assert [
        path for path in below_host if any(name.split(".")[0] == "recbole" for name in imports_of(path))
    ] == []


def test_only_host_patches():
    patching = ("recbole_guesr.host.patching", "unittest.mock")
    patchers = {
        part_of(path) for path in SOURCES if any(name.startswith(patching) for name in imports_of(path))
    }
    assert patchers == {"host"}


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import recbole_guesr.cli as cli; cli._parser()", "torch recbole pandas"),
        ("import recbole_guesr; recbole_guesr.register()", "ray faiss numba hyperopt matplotlib"),
    ],
)
def test_start_up_imports_only_what_it_needs(code, unwanted):
    listing = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True)
    assert set(loaded.stdout.split()) & set(unwanted.split()) == set()
