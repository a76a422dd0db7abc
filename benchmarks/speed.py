"""GUESR's network beside stock SASRec: data preparation, training rate and a validation pass.

    python benchmarks/speed.py --data_path=DIR --datasets sports ml-1m

Each measurement runs in a new process on the same number of threads, on unfiltered data. The stock side is
RecBole's own dataset, loaders, model and trainer, with only the adaptations that it needs to run at all.
Autograd's anomaly detection, which RecBole turns on by accident, is off on both sides.
"""

import argparse
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from time import perf_counter

import torch
from replay_race import unfiltered
from torch.utils.flop_counter import FlopCounterMode

STOCK_BATCH_SIZE, STOCK_BATCHES, WARM_UP_BATCHES = 256, 30, 3
EPOCHS = 2  # after one that loads the kernels
# The name, its format, and the power that turns our figure over theirs into a gain.
MEASURES = [
    ("Preparation, s", ".1f", -1),
    ("Peak memory by then, GiB", ".2f", -1),
    ("Training targets a second", ",.0f", 1),
    ("Validation pass, s", ".2f", -1),
]


def timed(function, *args, **kwargs):
    start = perf_counter()
    return function(*args, **kwargs), perf_counter() - start


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def stock_config(model, dataset, data_path, **settings):
    """A Config of RecBole without the plugin's data path, protocols or corrections."""
    from recbole.config import Config

    from recbole_guesr.host import libraries

    libraries.install()
    sys.argv = [""]
    columns = {"inter": ["user_id", "item_id", "timestamp"]}
    given = {"data_path": data_path, "load_col": columns, "train_neg_sample_args": None}
    metrics = {"metrics": ["Recall", "NDCG", "MRR"], "topk": [10, 20]}
    return Config(model, dataset, config_dict=given | metrics | settings)


def stock_sasrec(dataset, data_path):
    from recbole.data import create_dataset, data_preparation
    from recbole.model.sequential_recommender import SASRec
    from recbole.trainer import Trainer

    # RecBole's default of 4,096 queries a batch validates more slowly on a CPU.
    sizes = {"train_batch_size": STOCK_BATCH_SIZE, "eval_batch_size": STOCK_BATCH_SIZE}
    config = stock_config("SASRec", dataset, data_path, **sizes)
    (train, valid, _), preparing = timed(lambda: data_preparation(config, create_dataset(config)))
    memory = peak_gib()
    trainer = Trainer(config, SASRec(config, train.dataset).to(config["device"]))
    batches = iter(train)
    trainer._train_epoch(islice(batches, WARM_UP_BATCHES), 0)
    _, training = timed(trainer._train_epoch, islice(batches, STOCK_BATCHES), 0)
    _, validating = timed(trainer.evaluate, valid, load_best_model=False)
    return preparing, memory, STOCK_BATCHES * STOCK_BATCH_SIZE / training, validating


def default_guesr(dataset, data_path):
    from recbole_guesr.training.run import prepare
    from recbole_guesr.training.trainer import recording_trainer

    config = unfiltered(dataset, data_path)
    (train, valid, _), preparing = timed(prepare, config)
    memory = peak_gib()
    trainer = recording_trainer(config, config.model_class(config, train.dataset).to(config["device"]))
    trainer.epochs = EPOCHS + 1
    trainer.fit(train, None, verbose=False, saved=False)
    trainer.model.eval()
    with torch.no_grad():
        trainer._full_sort_batch_eval(next(iter(valid)))
    _, validating = timed(trainer.evaluate, valid, load_best_model=False)
    rate, batch = EPOCHS * train.sample_size / sum(trainer.epoch_seconds[1:]), next(iter(train))
    with FlopCounterMode(display=False) as counter:
        trainer.model.train().calculate_loss(batch.to(config["device"])).backward()
    return preparing, memory, rate, validating, counter.get_total_flops() / len(batch.cells)


def in_scratch(side, threads, *arguments):
    torch.set_num_threads(threads)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        return side(*arguments)


def measure(side, dataset, options):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(in_scratch, side, options.threads, dataset, options.data_path).result()


def matmul_limit(dtype):
    """GFLOP/s of a large matrix product."""
    square = torch.randn(2048, 2048).to(dtype)
    return 2 * 2048**3 / min(timed(torch.mm, square, square)[1] for _ in range(5)) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", type=os.path.abspath, required=True)
    parser.add_argument("--datasets", nargs="+", default=["sports", "ml-1m"])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print("| Data | Measure | Stock SASRec | GUESR | Gain |\n|---|---|---|---|---|")
    for dataset in options.datasets:
        stock, ours = (measure(side, dataset, options) for side in (stock_sasrec, default_guesr))
        for (name, form, power), theirs, own in zip(MEASURES, stock, ours, strict=False):
            print(f"| {dataset} | {name} | {theirs:{form}} | {own:{form}} | {(own / theirs) ** power:.1f}x |")
        print(f"| {dataset} | GFLOP/s in matrix products | | {ours[2] * ours[4] / 1e9:.0f} | |", flush=True)
    torch.set_num_threads(options.threads)
    limits = (f"{matmul_limit(dtype):.0f} GFLOP/s in {dtype}" for dtype in (torch.float32, torch.bfloat16))
    print("\nThis machine's limit:", ", ".join(limits))


if __name__ == "__main__":
    main()
