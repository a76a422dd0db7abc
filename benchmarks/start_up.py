"""Time of every command and Python call, start-up included, on small and large generated data.

    python benchmarks/start_up.py [--rows 10000 300000] [--cpu]

Each is a new process. GUESR trains for one epoch, and its kernels are already in numba's cache.
"""

import argparse
import os
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from scale import generated, measure

SCRIPT = (
    "from recbole.quick_start import run_recbole\nrun_recbole('GUESR', 'shop', config_dict={'epochs': 1})\n"
)
SERVING = """
import re, subprocess, sys, urllib.request
command = [sys.executable, "-m", "recbole_guesr", "serve", "one", "--port=0"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    port = next(found[1] for line in server.stderr if (found := re.search(r":(\\d+),", line)))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(f"http://127.0.0.1:{port}/recommend", b'{"users": "1"}').read()
    finally:
        server.terminate()
"""
COMMANDS = {
    "`--help`": "--help",
    "`convert`": "convert raw.csv --dataset=shop",
    "`train`": "train --dataset=shop --epochs=1 --checkpoint_dir=one",
    "`train --resume`, finished": "train --resume=one",
    "`recommend --users`": "recommend one --users=1",
    "`recommend --history`": "recommend one --history=1,2",
    "`recommend --users --explain`": "recommend one --users=1 --explain",
    "`recommend --similar_to`": "recommend one --similar_to=1",
    "`recommend --all`": "recommend one --all",
    "`update`, with 1% more rows": "update one today.csv --output=new.pth",
    "`update --epochs=1`": "update one today.csv --epochs=1 --output=newer.pth",
    "`picture`": "picture one",
    "`compare`, GUESR and Pop": "compare --models=GUESR,Pop --dataset=shop --epochs=1",
    "`tune`, two trials": "tune --model=GUESR --dataset=shop --epochs=1 --params_file=two.hyper",
    "`exec`, `run_recbole`": "exec script.py",
}
PROGRAMS = {
    "`serve`, to its first list": SERVING,
    "`import recbole_guesr`": "import recbole_guesr",
    "`register()`": "from recbole_guesr import register; register()",
    "`train(...)`": "from recbole_guesr import train; train('GUESR', 'shop', epochs=1)",
    "`load(...).recommend(...)`": "from recbole_guesr import load; load('one').recommend(['1'])",
}


def column(rows, commands, programs):
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        table = generated(rows + rows // 100).rename(columns=lambda name: name.partition(":")[0])
        table[:rows].to_csv("raw.csv", index=False)
        table[rows:].to_csv("today.csv", index=False)
        Path("script.py").write_text(SCRIPT)
        Path("two.hyper").write_text("learning_rate choice [0.003,0.001]\n")
        figures = [measure(*shlex.split(each)) for each in commands]
        return figures + [measure(program=("-c", each)) for each in programs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[10_000, 300_000], help="multiples of 5,000")
    parser.add_argument("--cpu", action="store_true", help="CPU seconds, for a machine that is not idle")
    options = parser.parse_args()
    column(10_000, [COMMANDS[name] for name in ("`convert`", "`train`", "`recommend --users`")], [])
    columns = [column(rows, COMMANDS.values(), PROGRAMS.values()) for rows in options.rows]
    print("| Seconds |", *(f"{rows:,} rows |" for rows in options.rows), "\n|---|" + "---:|" * len(columns))
    for name, *figures in zip(COMMANDS | PROGRAMS, *columns, strict=True):
        print(f"| {name} |", *(f"{cpu if options.cpu else wall:.1f} |" for wall, cpu, _ in figures))


if __name__ == "__main__":
    main()
