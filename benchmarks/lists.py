"""Time plain lists, details and reasons for each model file, on one thread.

    python benchmarks/lists.py MODEL.pth ...

Prints a Markdown table of medians, for the top 10 of users drawn at random.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from statistics import median
from timeit import repeat

import numpy as np
import torch

import recbole_guesr

BATCH = 512


def seconds(call: Callable[[], object], times: int = 1) -> float:
    return median(repeat(call, number=1, repeat=times))


def main() -> None:
    torch.set_num_threads(1)
    print(f"| Model | Lists | One user | {BATCH} users | The command, for one user |")
    print("|---|---|---:|---:|---:|")
    for path in sys.argv[1:]:
        model = recbole_guesr.load(path)
        users = np.random.default_rng(0).choice(model.user_ids, BATCH, replace=False).tolist()
        for extras in ([], ["details"], ["explain"]):
            ask = partial(model.recommend, details="details" in extras, explain="explain" in extras)
            ask(users[:2])
            one = median(seconds(partial(ask, user)) for user in users[:100])
            batch = seconds(partial(ask, users), times=1 if "explain" in extras else 5)
            command = [sys.executable, "-m", "recbole_guesr", "recommend", path, f"--users={users[0]}"]
            whole = seconds(partial(subprocess.check_output, command + [f"--{each}" for each in extras]))
            name = extras[0] if extras else "plain"
            print(f"| {path} | {name} | {1000 * one:.1f} ms | {batch:.2f} s | {whole:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
