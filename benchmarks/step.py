"""The rate of GUESR's training steps: beside RePlay's, and with a small and a large catalogue.

    python benchmarks/step.py peer --data_path=DIR --replay=PYTHON
    python benchmarks/step.py catalogue

Each figure is the mean of a stretch of steps, with the loader, after a few that load the kernels.
`replay_race.py` says how to install RePlay.
"""

import argparse
import os
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
from replay_race import run_replay, unfiltered
from scale import write_data

from recbole_guesr.training.run import prepare

WARM_UP_STEPS = 5
# The settings of `replay_peer.py`.
AS_REPLAY = {"n_layers": 2, "MAX_ITEM_LIST_LENGTH": 50, "n_negatives": 256, "precision": "float32"}
CATALOGUE_ROWS, CATALOGUES, BATCHES = 5_000_000, (20_000, 1_100_000), (3_072, 32_768)


def step_seconds(loader, threads, count):
    config = loader.config
    torch.set_num_threads(threads)
    model = config.model_class(config, loader.dataset).to(config["device"])
    trainer = model.trainer_class(config, model)
    trainer.tensorboard.close()
    model.refresh_buckets()
    with trainer.average.training(), closing(trainer._steps(loader, model.train().calculate_loss)) as steps:
        float(sum(islice(steps, WARM_UP_STEPS)))
        start, losses = perf_counter(), list(islice(steps, count))
        float(sum(losses))  # waits for a GPU
        return (perf_counter() - start) / len(losses)


def peer(options):
    print("| Data | Threads | RePlay | GUESR | Gain | GUESR as RePlay is set | Gain |\n" + "|---" * 7 + "|")
    for dataset in options.datasets:
        both = [prepare(unfiltered(dataset, options.data_path, **each)) for each in ({}, AS_REPLAY)]
        for threads in options.threads:
            theirs = run_replay(options.replay, both[0], "rate", threads)
            rates = [train.sample_size / len(train) / step_seconds(train, threads, 50) for train, *_ in both]
            cells = " | ".join(f"{rate:,.0f} | {rate / theirs:.1f}x" for rate in rates)
            print(f"| {dataset} | {threads} | {theirs:,.0f} | {cells} |", flush=True)


def catalogue(_options):
    print("| Items | " + " | ".join(f"A step of {size:,}, ms" for size in BATCHES) + " |\n|---|---|---|")
    for items in CATALOGUES:
        write_data(Path(f"items-{items}"), CATALOGUE_ROWS, items)
        loader, times = prepare(unfiltered(f"items-{items}", ".", exclude_seen=True))[0], []
        for size in BATCHES:
            loader.batches.rows_per_step = size // loader.batches.width
            times.append(f"{1000 * step_seconds(loader, 1, max(10, 200_000 // size)):.0f}")
        print(f"| {loader.dataset.item_num - 1:,} | {' | '.join(times)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    tables = parser.add_subparsers(required=True)
    tables.add_parser("catalogue").set_defaults(table=catalogue)
    beside = tables.add_parser("peer")
    beside.set_defaults(table=peer)
    beside.add_argument("--data_path", type=os.path.abspath, required=True)
    beside.add_argument("--replay", type=os.path.abspath, required=True)
    beside.add_argument("--datasets", nargs="+", default=["sports", "ml-1m"])
    beside.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        options.table(options)


if __name__ == "__main__":
    main()
