"""Default GUESR beside stock SASRec: data preparation, training rate and a validation pass.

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
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import torch

STOCK_BATCH_SIZE, STOCK_BATCHES, WARM_UP_BATCHES = 256, 30, 3
EPOCHS = 2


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
    from recbole_guesr.experiments.configuration import configure
    from recbole_guesr.experiments.recording import recording_trainer
    from recbole_guesr.experiments.training import prepare

    config = configure({"model": "GUESR", "dataset": dataset, "data_path": data_path, "val_interval": None})
    (train, valid, _), preparing = timed(prepare, config)
    memory = peak_gib()
    trainer = recording_trainer(config, config.model_class(config, train.dataset).to(config["device"]))
    trainer.epochs = EPOCHS
    trainer.fit(train, None, verbose=False, saved=False)
    _, validating = timed(trainer.evaluate, valid, load_best_model=False)
    return preparing, memory, EPOCHS * train.sample_size / sum(trainer.epoch_seconds), validating


def measure(side, dataset, data_path, threads):
    torch.set_num_threads(threads)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        return side(dataset, data_path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", type=Path, required=True)
    parser.add_argument("--datasets", nargs="+", default=["sports", "ml-1m"])
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print("| Data | Measure | Stock SASRec | GUESR | Gain |\n|---|---|---|---|---|")
    rows = [
        ("Preparation, s", ".1f", -1),
        ("Peak memory by then, GiB", ".2f", -1),
        ("Training targets a second", ",.0f", 1),
        ("Validation pass, s", ".2f", -1),
    ]
    for dataset in options.datasets:
        results = []
        for side in (stock_sasrec, default_guesr):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                job = process.submit(
                    measure, side, dataset, str(options.data_path.resolve()), options.threads
                )
                results.append(job.result())
        for (name, form, power), stock, ours in zip(rows, *results, strict=True):
            print(
                f"| {dataset} | {name} | {stock:{form}} | {ours:{form}} | {(ours / stock) ** power:.1f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
