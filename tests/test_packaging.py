from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_gets_every_package():
    """An editable install finds a package that setup.cfg leaves out, so no other test would notice."""
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    folders = {path.parent.relative_to(ROOT) for path in (ROOT / "recbole_guesr").rglob("*.py")}
    found = {".".join(folder.parts) for folder in folders}
    assert set(setup["options"]["packages"].split()) == found | {"recbole_guesr.properties"}
