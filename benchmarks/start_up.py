"""Wall-clock time of every command and Python call, start-up included, on small and large generated data.

    python benchmarks/start_up.py

Each is a new process. GUESR trains for one epoch, and its kernels are already in numba's cache.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from scale import generated

SIZES = (10_000, 300_000)
SCRIPT = (
    "from recbole.quick_start import run_recbole\nrun_recbole('GUESR', 'shop', config_dict={'epochs': 1})\n"
)
COMMANDS = {
    "`--help`": "--help",
    "`convert`": "convert raw.csv --dataset=shop",
    "`train`": "train --dataset=shop --epochs=1 --checkpoint_dir=one",
    "`train --resume`, finished": "train --resume=one",
    "`recommend --users`": "recommend MODEL --users=1",
    "`recommend --similar_to`": "recommend MODEL --similar_to=1",
    "`recommend --all`": "recommend MODEL --all",
    "`compare`, GUESR and Pop": "compare --models=GUESR,Pop --dataset=shop --epochs=1",
    "`tune`, two trials": "tune --model=GUESR --dataset=shop --epochs=1 --params_file=two.hyper",
    "`exec`, `run_recbole`": "exec script.py",
}
CALLS = {
    "`import recbole_guesr`": "",
    "`register()`": "r.register()",
    "`train(...)`": "r.train('GUESR', 'shop', epochs=1)",
    "`load(...).recommend(...)`": "r.load('MODEL').recommend(['1'])",
}


def seconds(*arguments):
    model, start = str(next(Path().glob("one/*.pth"), "")), perf_counter()
    command = [sys.executable, *(each.replace("MODEL", model) for each in arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - start


def column(rows, commands, calls):
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        generated(rows).rename(columns=lambda name: name.partition(":")[0]).to_csv("raw.csv", index=False)
        Path("script.py").write_text(SCRIPT)
        Path("two.hyper").write_text("learning_rate choice [0.003,0.001]\n")
        times = [seconds("-m", "recbole_guesr", *shlex.split(each)) for each in commands]
        return times + [seconds("-c", f"import recbole_guesr as r; {each}") for each in calls]


def main():
    column(SIZES[0], [COMMANDS["`convert`"], COMMANDS["`train`"]], [])
    columns = [column(rows, COMMANDS.values(), CALLS.values()) for rows in SIZES]
    print("| Seconds |", *(f"{rows:,} rows |" for rows in SIZES), "\n|---|---:|---:|")
    for name, *times in zip(COMMANDS | CALLS, *columns, strict=True):
        print(f"| {name} |", *(f"{each:.1f} |" for each in times))


if __name__ == "__main__":
    main()
