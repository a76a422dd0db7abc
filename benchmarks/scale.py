"""Time and peak memory of the commands on generated data, each at one size and at ten times that.

    python benchmarks/scale.py [--only GUESR]

Every user has 50 rows, and there are as many items as users. Users draw from one of many groups of items,
with a long tail of popularity. Each command is a new process, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

ROWS_PER_USER, ITEMS_PER_GROUP = 50, 200
QUERIES = 1_000


def generated(rows, items=None):
    random, users = np.random.default_rng(0), rows // ROWS_PER_USER
    items = items or users
    groups = random.integers(items // ITEMS_PER_GROUP, size=users).repeat(ROWS_PER_USER)
    near = groups * ITEMS_PER_GROUP + (ITEMS_PER_GROUP * random.random(rows) ** 2).astype(int)
    popular = (items * random.random(rows) ** 4).astype(int)
    table = {
        "user_id:token": np.arange(users).repeat(ROWS_PER_USER),
        "item_id:token": np.where(random.random(rows) < 0.7, near, popular),
        "rating:float": random.integers(1, 6, rows),
        "timestamp:float": np.arange(rows),
    }
    return pd.DataFrame(table)


def write_data(folder, rows, items=None):
    folder.mkdir(parents=True)
    generated(rows, items).to_csv(folder / f"{folder.name}.inter", sep="\t", index=False)


def measure(*arguments):
    """A command's seconds and peak GiB."""
    start = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "recbole_guesr", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return perf_counter() - start, usage.ru_maxrss / 2**20


def on_data(rows):
    name = f"rows-{rows}"
    if not Path("dataset", name).exists():
        write_data(Path("dataset", name), rows)
    return f"--dataset={name}"


def guesr(rows):
    folder = Path(f"guesr-{rows}")
    yield (
        "`train` GUESR, one epoch, validation and test",
        measure("train", on_data(rows), "--epochs=1", f"--checkpoint_dir={folder}"),
    )
    record = json.loads(next(folder.glob("*.json")).read_text())
    yield "of which preparation", (record["setup_seconds"], None)
    yield "of which the epoch", (record["epoch_seconds"][0], None)
    users = ",".join(map(str, range(QUERIES)))
    yield f"`recommend`, {QUERIES:,} users", measure("recommend", record["checkpoint"], f"--users={users}")


def knn(rows):
    for model in ("UserKNN", "KMeansCF", "PCAGAKM", "GACF"):
        yield f"`train` {model}, `ratings`", measure("train", on_data(rows), f"--model={model}")


def comparison(rows):
    flags = ["--models=Pop,BPR,UserKNN", "--epochs=1", "--seeds=1", f"--output=compared-{rows}"]
    yield "`compare` Pop, BPR and UserKNN, one epoch", measure("compare", on_data(rows), *flags)


JOBS = {"GUESR": (guesr, 1_000_000), "KNN": (knn, 100_000), "compare": (comparison, 100_000)}


def cell(seconds, memory):
    return f"{seconds:.1f} s" + (f", {memory:.2f} GiB" if memory else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    print("| Job | Rows | At that size | At ten times | Growth in time |\n|---|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for job, rows in (JOBS[name] for name in options.only):
            for (name, small), (_, large) in zip(job(rows), job(10 * rows), strict=True):
                print(
                    f"| {name} | {rows:,} | {cell(*small)} | {cell(*large)} | {large[0] / small[0]:.1f}x |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
