"""Time and peak memory of the commands on generated data.

    python benchmarks/scale.py --only GUESR     # one million rows and ten million; about ten minutes
    python benchmarks/scale.py --only largest   # 50 million rows and a million items; about half an hour
    python benchmarks/scale.py                  # all but `largest`

Every user has 50 rows, and there are as many items as users. Users draw from one of many groups of items,
with a long tail of popularity. Each command is a new process, start-up included.

GUESR trains for one whole epoch and counts the evidence of every row. Ranking every item for every user grows
with their product, so its validation and test take a fixed sample of the users; `--all_users` ranks them all.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd

from recbole_guesr.conversion.sql import connect

ROWS_PER_USER, ITEMS_PER_GROUP = 50, 200
QUERIES = 1_000
# Users times items. With 200,000 items the sample is 30,000, the most that the ranker's fit ever takes.
MOST_SCORES = 6 * 10**9
START, SPAN = 1_600_000_000, 3 * 365 * 86_400
WITH_A_SAMPLE = """
import sys
from recbole_guesr.cli import main
from recbole_guesr.loaders.ranking import RankingDataLoader
whole = RankingDataLoader.__init__
def sampled(*arguments, most=sys.maxsize, **others):
    whole(*arguments, most=min(most, {most}), **others)
RankingDataLoader.__init__ = sampled
sys.exit(main())
"""


def generated(rows, items=None, dated=False):
    """The times number the rows, unless they are `dated`. Then the evidence also counts trends."""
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
    if dated:
        table["timestamp:float"] = START + np.sort(random.integers(SPAN, size=(users, ROWS_PER_USER))).ravel()
    return pd.DataFrame(table, copy=False)


def write_data(folder, rows, items=None, dated=False):
    folder.mkdir(parents=True)
    with connect(files=True) as database:
        table = database.from_df(generated(rows, items, dated))
        table.write_csv(str(folder / f"{folder.name}.inter"), sep="\t")


def measure(*arguments, program=("-m", "recbole_guesr")):
    """A command's seconds, CPU seconds and peak GiB."""
    start = perf_counter()
    process = subprocess.Popen([sys.executable, *program, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def on_data(rows):
    """Another process writes it, because a command's peak memory would start at this one's."""
    folder = Path("dataset", f"rows-{rows}")
    if not folder.exists():
        writer = Process(target=write_data, args=(folder, rows, None, True))
        writer.start()
        writer.join()
    return f"--dataset={folder.name}"


def guesr(rows, all_users=False):
    folder, most = Path(f"guesr-{rows}"), rows if all_users else MOST_SCORES // (rows // ROWS_PER_USER)
    flags = on_data(rows), "--epochs=1", f"--checkpoint_dir={folder}"
    yield "`train` GUESR", measure("train", *flags, program=("-c", WITH_A_SAMPLE.format(most=most)))
    record = json.loads(next(folder.glob("*.json")).read_text())
    yield "of which preparation", (record["setup_seconds"],)
    yield "of which the epoch", (record["epoch_seconds"][0],)
    yield "of which counting, fitting and validating the evidence", (record["finishing_seconds"],)
    users = ",".join(map(str, range(QUERIES)))
    yield f"`recommend`, {QUERIES:,} users", measure("recommend", record["checkpoint"], f"--users={users}")


def knn(rows):
    for model in ("UserKNN", "KMeansCF", "PCAGAKM", "GACF"):
        yield f"`train` {model}, `ratings`", measure("train", on_data(rows), f"--model={model}")


def comparison(rows):
    flags = ["--models=Pop,BPR,UserKNN", "--epochs=1", "--seeds=1", f"--output=compared-{rows}"]
    yield "`compare` Pop, BPR and UserKNN, one epoch", measure("compare", on_data(rows), *flags)


def cell(seconds, cpu_seconds=None, memory=None):
    return f"{seconds:.1f} s" + (f" ({cpu_seconds:.0f} s of CPU), {memory:.2f} GiB" if memory else "")


def report(job, sizes):
    print("\n| Job |", *(f"{rows:,} rows |" for rows in sizes), "\n|---|" + "---|" * len(sizes))
    for results in zip(*map(job, sizes), strict=True):
        print(f"| {results[0][0]} |", *(f"{cell(*figures)} |" for _, figures in results), flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    usual = ["GUESR", "KNN", "compare"]
    parser.add_argument("--only", nargs="+", choices=[*usual, "largest"], default=usual)
    parser.add_argument("--all_users", action="store_true", help="validate and test GUESR on every user")
    options = parser.parse_args()
    jobs = {
        "GUESR": (partial(guesr, all_users=options.all_users), (1_000_000, 10_000_000)),
        "largest": (partial(guesr, all_users=options.all_users), (50_000_000,)),
        "KNN": (knn, (100_000, 1_000_000)),
        "compare": (comparison, (100_000, 1_000_000)),
    }
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in options.only:
            report(*jobs[name])


if __name__ == "__main__":
    main()
