"""Measure `update` on a table with real times.

python benchmarks/update.py quality events.csv.gz --items=items.csv.gz --folder=runs/sports [--epochs=10]
python benchmarks/update.py daily   ...the same
python benchmarks/update.py kills   ...the same

A base model is trained on the first 80% of the rows, and updated to 90%.

quality: the updated models beside one trained afresh on the 90%. Each earlier user's top ten is scored
    against their next visit. Times are CPU seconds of whole commands.
daily: the same rows in thirty updates and in one must give equal files.
kills: an update that replaces its own model is killed at random moments.

The two trained models are kept in the folder, so each is trained once.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from recbole_guesr import load
from recbole_guesr.cli import main as run_here
from recbole_guesr.conversion.options import add_table_flags, table_flags
from recbole_guesr.conversion.reading import read_table
from recbole_guesr.files import remove_drafts
from recbole_guesr.serving.archive import read_archive

DAYS, K, SEED = 30, 10, 101
# Writing is a small part of a run, and the only one that can do harm.
KILLS = {"start": 20, "writing": 10}


class Timeline:
    """A table's rows in time order, cut at two shares of them."""

    def __init__(self, table, flags, shares):
        data = read_table(table, **flags)
        rows, catalogue = data.interactions, data.catalogue
        columns = {
            "user_id": np.array(rows.user_ids)[rows.users - 1],
            "item_id": np.array(catalogue.ids)[rows.items - 1],
            "timestamp": rows.times,
        }
        self.rows = pd.DataFrame(columns).sort_values("timestamp", kind="stable")
        categories = ["|".join(each) for each in catalogue.categories]
        self.items = pd.DataFrame(
            {"item_id": catalogue.ids, "title": catalogue.titles, "categories": categories}
        )
        self.base, self.now = self.rows.timestamp.quantile(shares)

    def write(self, name, start, stop):
        """The rows of a period, and the items that they name. -> their two paths."""
        rows = self.rows[self.rows.timestamp.between(start, stop, inclusive="left")]
        rows.to_csv(f"{name}.csv", index=False)
        self.items[self.items.item_id.isin(rows.item_id)].to_csv(f"{name}-items.csv", index=False)
        return f"{name}.csv", f"{name}-items.csv"

    def ndcg(self, model):
        """Of the users who have a row before `now` and after it. One whom the model lacks scores as new."""
        is_later = self.rows.timestamp >= self.now
        later = self.rows[is_later & self.rows.user_id.isin(self.rows.user_id[~is_later])]
        first = later.groupby("user_id").timestamp.transform("min")
        wanted = later[later.timestamp == first].drop_duplicates()
        sizes = wanted.user_id.value_counts().clip(upper=K)
        lists = model.recommend(sizes.index.tolist(), K)
        hits = lists.merge(wanted, left_on=["query", "item_id"], right_on=["user_id", "item_id"])
        discounts = 1 / np.log2(np.arange(K) + 2)
        return (discounts[hits["rank"] - 1] / discounts.cumsum()[sizes[hits.user_id] - 1]).sum() / len(sizes)


def cpu_seconds(*arguments):
    before = os.times()
    subprocess.run([sys.executable, "-m", "recbole_guesr", *arguments], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def trained(timeline, name, stop):
    """The path of a default model of the rows before `stop`, and the seconds that it took."""
    note = Path(f"{name}.seconds")
    if not note.exists():
        rows, items = timeline.write(name, -np.inf, stop)
        flags = [f"--dataset={rows}", f"--items={items}", f"--checkpoint_dir={name}", "--show_progress=false"]
        note.write_text(json.dumps(cpu_seconds("train", *flags, "--refit", f"--seed={SEED}")))
    return max(Path(name).glob("*.pth"), key=os.path.getmtime), json.loads(note.read_text())


def update_arguments(model, tables, output):
    return ["update", str(model), tables[0], f"--items={tables[1]}", f"--output={output}"]


def quality(timeline, options):
    base, _ = trained(timeline, "base", timeline.base)
    runs = {"trained afresh": trained(timeline, "fresh", timeline.now), "not updated": (base, 0)}
    tables = timeline.write("new", timeline.base, timeline.now)
    for epochs in (0, *options.epochs):
        seconds = cpu_seconds(*update_arguments(base, tables, f"{epochs}.pth"), f"--epochs={epochs}")
        runs[f"update --epochs={epochs}"] = f"{epochs}.pth", seconds
    results = {name: (timeline.ndcg(load(path)), seconds) for name, (path, seconds) in runs.items()}
    best, longest = results["trained afresh"]
    for name, (score, seconds) in results.items():
        print(f"{name:20} NDCG@10 {score:.4f} {score / best:7.1%} {seconds:7.1f} s {seconds / longest:7.1%}")


def entries(path):
    """Every value in a model file but the time of saving, by its place."""

    def walk(value, place):
        if isinstance(value, dict):
            for key, each in value.items():
                yield from walk(each, f"{place}/{key}")
        elif not place.endswith(("/saved_at", "/config")):
            yield place, value

    return dict(walk(read_archive(Path(path)), ""))


def differences(first, second):
    def same(one, other):
        if type(one) is not type(other):
            return False
        return torch.equal(one, other) if torch.is_tensor(one) else one == other

    shared = first.keys() & second.keys()
    return sorted((first.keys() ^ second.keys()) | {at for at in shared if not same(first[at], second[at])})


def daily(timeline, _options):
    base, _ = trained(timeline, "base", timeline.base)
    run_here(update_arguments(base, timeline.write("new", timeline.base, timeline.now), "once.pth"))
    model, cuts = load(base), np.linspace(timeline.base, timeline.now, DAYS + 1)
    for start, stop in pairwise(cuts):
        model = model.update(*timeline.write("day", start, stop))
    model.save("daily.pth")
    once = entries("once.pth")
    unequal = differences(once, entries("daily.pth"))
    print(
        f"{DAYS} updates against one: {len(once) - len(unequal)} of {len(once)} entries are equal", *unequal
    )
    sys.exit(bool(unequal))


def kills(timeline, _options):
    """The runs are forked after a first one, so that none of them spends its time on imports."""
    base, _ = trained(timeline, "base", timeline.base)
    tables = timeline.write("new", timeline.base, timeline.now)
    run_here(update_arguments(base, tables, "once.pth"))
    expected = {"old": entries(base), "new": entries("once.pth")}

    def start(when):
        """A running update, at its "start" or as it begins "writing"."""
        shutil.copy(base, "live.pth")
        remove_drafts(Path("live.pth"))
        process = get_context("fork").Process(
            target=run_here, args=[update_arguments("live.pth", tables, "live.pth")]
        )
        process.start()
        while when == "writing" and process.is_alive() and not any(Path().glob(".live.pth.*")):
            time.sleep(0.001)
        return process

    damaged = 0
    for when, wanted in KILLS.items():
        process, began = start(when), time.monotonic()
        process.join()
        duration, found = time.monotonic() - began, Counter()
        while found.total() < wanted:
            process = start(when)
            process.join(random.uniform(0, duration))
            process.kill()
            process.join()
            if process.exitcode == -signal.SIGKILL:
                left = entries("live.pth")
                same = [name for name in expected if not differences(expected[name], left)]
                found.update(same or ["neither"])
        print(f"{wanted} kills after the update's {when}. The file was: {dict(found)}")
        damaged += found["neither"]
    sys.exit(bool(damaged))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    measures = {"quality": quality, "daily": daily, "kills": kills}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("table")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--epochs", type=int, nargs="+", default=[10])
    parser.add_argument(
        "--shares", type=float, nargs=2, default=[0.8, 0.9], help="the shares of the rows before each cut"
    )
    add_table_flags(parser)
    options = parser.parse_args()
    torch.set_num_threads(1)
    timeline = Timeline(options.table, table_flags(options), options.shares)
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    measures[options.measure](timeline, options)


if __name__ == "__main__":
    main()
