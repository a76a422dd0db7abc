"""Training speed of the `one-pass` variant against RecBole's own training, in targets per CPU second.

    python benchmarks/one_pass.py --data_path=DIR

Both sides run RecBole's trainer on one thread, with the model's default sizes and history length. A stock
epoch takes up to an hour, so each side is timed on some batches after a warm-up. Loading them is included.
"""

import argparse
import os
import tempfile
from itertools import islice
from pathlib import Path
from time import process_time

import torch
from recbole.trainer import Trainer

from recbole_guesr.training.configuration import configure
from recbole_guesr.training.run import prepare

MODELS = ("SASRec", "GRU4Rec")
# Stock training is faster per target with these batches than with RecBole's default of 2,048.
STOCK = {"train_batch_size": 256}
WARM_UP_BATCHES = 2


def rate(batches, **settings):
    """Targets per CPU second over the next `batches` batches."""
    config = configure({"val_interval": None, "use_gpu": False, **settings})
    loader = prepare(config)[0]
    trainer = Trainer(config, config.model_class(config, loader.dataset))
    stream, sizes = iter(loader), []

    def loss(batch):
        sizes.append(len(batch.cells if config["variant"] else batch))
        return trainer.model.calculate_loss(batch)

    trainer._train_epoch(islice(stream, WARM_UP_BATCHES), 0, loss)
    start = process_time()
    trainer._train_epoch(islice(stream, batches), 0, loss)
    seconds = process_time() - start
    trainer.tensorboard.close()
    return sum(sizes[WARM_UP_BATCHES:]) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data_path", required=True, type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--datasets", nargs="+", default=["sports", "ml-1m"])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--stock_batches", type=int, default=10)
    parser.add_argument("--one_pass_batches", type=int, default=40)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Data | Model | Stock | One pass | Ratio |\n|---|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for dataset in options.datasets:
            for model in options.models:
                run = {"model": model, "dataset": dataset, "data_path": options.data_path}
                stock = rate(options.stock_batches, **run, **STOCK)
                fast = rate(options.one_pass_batches, **run, variant="one-pass")
                print(
                    f"| {dataset} | {model} | {stock:,.0f} | {fast:,.0f} | {fast / stock:.1f}x |", flush=True
                )


if __name__ == "__main__":
    main()
