import subprocess
import sys
from pathlib import Path

import pytest

from recbole_guesr.cli import main

SCRIPT = """
import multiprocessing, sys
from neighbour import NAME
from recbole.utils import get_model

FOUND = get_model(NAME).__module__

def child():
    print("child", FOUND, flush=True)

if __name__ == "__main__":
    print("parent", FOUND, sys.argv[1:], {"ray", "hyperopt"} & set(sys.modules), flush=True)
    process = multiprocessing.get_context("spawn").Process(target=child)
    process.start()
    process.join()
    sys.exit(7 + process.exitcode)
"""


def test_script_and_its_spawned_child_find_our_models():
    Path("tools").mkdir()
    Path("tools/script.py").write_text(SCRIPT)
    Path("tools/neighbour.py").write_text("NAME = 'GUESR'")
    launcher = "import sys; from recbole_guesr.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", launcher, "exec", "tools/script.py", "--model=X", "-h", "two words"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == [
        "parent recbole_guesr.models.guesr.model ['--model=X', '-h', 'two words'] set()",
        "child recbole_guesr.models.guesr.model",
    ], done.stderr
    assert done.returncode == 7


@pytest.mark.parametrize("flags", ["--tool=Ray", "--tool Ray", "--topk=5 --too=Ray"])
def test_ray_is_refused_before_the_script_runs(flags, capsys):
    Path("script.py").write_text("raise AssertionError")
    assert main(["exec", "script.py", *flags.split()]) == 2
    assert "--tool=Ray is not supported" in capsys.readouterr().err


def test_missing_script_is_a_users_mistake(capsys):
    assert main(["exec", "run_hyper.py"]) == 2
    assert "no script run_hyper.py" in capsys.readouterr().err
