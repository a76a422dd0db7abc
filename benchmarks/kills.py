"""Kill GUESR runs at random moments, resume them, and compare each with an unbroken run.

python benchmarks/kills.py [--kills=20]

Moments are uniform over the length of an unbroken run. The runs are forked, so that
none of them spends its time on imports.
"""

import argparse
import os
import random
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from recbole_guesr import register, train
from recbole_guesr.host.checkpoints import load_checkpoint

SETTINGS = {"epochs": 3, "hidden_size": 16, "user_inter_num_interval": "[20,40]", "state": "error"}


def start(folder):
    process = get_context("fork").Process(
        target=train, args=("GUESR", "ml-100k"), kwargs=SETTINGS | {"resume": folder}
    )
    process.start()
    return process


def finish(folder):
    process = start(folder)
    process.join()
    (checkpoint,) = Path(folder).glob("*.pth")
    if process.exitcode:
        sys.exit(f"{folder} did not resume")
    return load_checkpoint(checkpoint)["state_dict"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    kills = parser.parse_args().kills
    torch.set_num_threads(1)
    register()
    torch.optim.SGD([torch.zeros(1)])  # imports torch's compiler, once for all runs
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        began = time.monotonic()
        expected = finish("whole")
        duration, killed, begun, equal = time.monotonic() - began, 0, 0, 0
        while killed < kills:
            folder = Path(f"run-{time.monotonic_ns()}")
            process = start(folder)
            process.join(random.uniform(0, duration))
            if process.exitcode is not None:
                continue
            process.kill()
            process.join()
            for path in (*folder.glob("*.pth"), *folder.glob("*.resume")):
                load_checkpoint(path)
            killed, begun = killed + 1, begun + any(folder.glob("*.pth"))
            weights = finish(folder)
            equal += all(torch.equal(weights[name], expected[name]) for name in expected)
    print(f"{killed} kills, {begun} after a first checkpoint: {equal} resumed to the unbroken run's weights")
    sys.exit(equal != killed)


if __name__ == "__main__":
    main()
