"""The rate of GUESR's training steps: beside RePlay's, and with a small and a large catalogue.

    python benchmarks/step.py peer --data_path=DIR --replay=PYTHON
    python benchmarks/step.py catalogue

A shared machine's speed drifts from second to second. So the sides take turns, each for a short stretch of
steps with its loader. A rate is the median of the turns, and a gain is the median of their ratios.
`replay_race.py` says how to install RePlay.
"""

import argparse
import os
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from replay_race import start_replay, unfiltered
from scale import write_data

from recbole_guesr.training.run import prepare

# Whole cycles of the steps with and without the contrastive loss.
WARM_UP_STEPS, TIMED_STEPS = 4, 8
# The settings of `replay_peer.py`.
AS_REPLAY = {"n_layers": 2, "MAX_ITEM_LIST_LENGTH": 50, "n_negatives": 256, "precision": "float32"}
CATALOGUE_ROWS, CATALOGUES, BATCHES = 5_000_000, (20_000, 1_100_000), (3_072, 32_768)


class Training:
    """A model that trains for as long as it is asked to."""

    def __init__(self, config):
        self.loaders = prepare(config)
        model = config.model_class(config, self.loaders[0].dataset).to(config["device"])
        self.trainer = model.trainer_class(config, model.train())
        self.trainer.tensorboard.close()
        model.refresh_buckets()

    def rate(self, threads, count=TIMED_STEPS):
        """Targets a second."""
        loader, trainer = self.loaders[0], self.trainer
        torch.set_num_threads(threads)
        steps = trainer._steps(loader, trainer.model.calculate_loss)
        with trainer.average.training(), closing(steps):
            float(sum(islice(steps, WARM_UP_STEPS)))
            start, losses = perf_counter(), list(islice(steps, count))
            float(sum(losses))  # waits for a GPU
            return len(losses) * loader.sample_size / len(loader) / (perf_counter() - start)


def in_turns(sides, turns):
    """The rate of each side in each turn, but for a first that loads the kernels. -> [sides, turns]."""
    return np.array([[side() for side in sides] for _ in range(turns + 1)])[1:].T


def replay_rate(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def peer(options):
    print_header("Data", "Threads", "RePlay", "GUESR", "Gain", "As RePlay is set", "Gain", "Over one thread")
    for dataset in options.datasets:
        usual, equal = (Training(unfiltered(dataset, options.data_path, **each)) for each in ({}, AS_REPLAY))
        for threads in options.threads:
            sides = [partial(usual.rate, threads), partial(equal.rate, threads)]
            sides += [partial(usual.rate, 1)] * (threads > 1)
            with start_replay(options.replay, usual.loaders, "rate", threads) as process:
                theirs, *ours = in_turns([partial(replay_rate, process), *sides], options.turns)
            cells = [f"{np.median(own):,.0f} | {np.median(own / theirs):.1f}x" for own in ours[:2]]
            scaling = f"{np.median(ours[0] / ours[2]):.2f}x" if threads > 1 else ""
            print_row(dataset, threads, f"{np.median(theirs):,.0f}", *cells, scaling)


def catalogue(options):
    models = []
    for items in CATALOGUES:
        write_data(Path(f"items-{items}"), CATALOGUE_ROWS, items)
        models.append(Training(unfiltered(f"items-{items}", ".", exclude_seen=True)))
    counts = [f"{model.loaders[0].dataset.item_num - 1:,} items, ms" for model in models]
    print_header("Targets in a step", *counts, "Ratio")
    for size in BATCHES:
        for model in models:
            model.loaders[0].batches.rows_per_step = size // model.loaders[0].batches.width
        sides = [partial(model.rate, 1, max(4, 100_000 // size)) for model in models]
        small, large = 1000 * size / in_turns(sides, options.turns)
        ratio = np.median(large / small)
        print_row(f"{size:,}", f"{np.median(small):.0f}", f"{np.median(large):.0f}", f"{ratio:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=9)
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
