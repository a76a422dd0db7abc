"""Time `serve` beside the Python call, and soak it with clients while its file is replaced.

    python benchmarks/http_serving.py FIRST.pth SECOND.pth

The two models should differ, and share their users. Prints a Markdown table. Needs Linux.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import requests

import recbole_guesr

CLIENTS, SWAPS, USERS = 16, 10, 500


@contextmanager
def serving(path: Path) -> Iterator[tuple[psutil.Process, int]]:
    command = [sys.executable, "-m", "recbole_guesr", "serve", str(path), "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield psutil.Process(server.pid), int(re.search(r":(\d+),", server.stderr.readline())[1])
        finally:
            server.terminate()


def post(connection: HTTPConnection, user: str) -> Any:
    connection.request("POST", "/recommend", json.dumps({"users": user}).encode())
    return json.load(connection.getresponse()).get("rows")


def milliseconds(call: Callable[[str], Any], user: str) -> float:
    start = time.perf_counter()
    call(user)
    return 1000 * (time.perf_counter() - start)


def one_at_a_time(model: Any, port: int, users: list[str]) -> None:
    """The ways take turns, 50 users at a time, so that they meet the same machine."""
    connection, session = HTTPConnection("127.0.0.1", port), requests.Session()
    session.trust_env = False  # no proxy
    url = f"http://127.0.0.1:{port}/recommend"
    ways = {
        "The Python call": model.recommend,
        "A request by `http.client`": lambda user: post(connection, user),
        "A request by `requests`": lambda user: session.post(url, json={"users": user}).json(),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for start in range(0, len(users), 50):
        for name, call in ways.items():
            times[name] += [milliseconds(call, user) for user in users[start : start + 50]]
    for name, each in times.items():
        median, worst = np.percentile(each, [50, 99])
        ratio = median / np.median(times["The Python call"])
        print(f"| {name}, median / 99th percentile | {median:.2f} / {worst:.2f} ms, {ratio:.2f}x |")


def soak(
    server: psutil.Process, port: int, files: list[Path], live: Path, expected: list[Any], n: int
) -> None:
    """Swaps are made by renaming and by overwriting, two at a time."""
    users, done, resident = list(expected[0]), [], []

    def client(number: int) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        for turn in range(number, n, CLIENTS):
            user, start = users[turn % len(users)], time.perf_counter()
            rows = post(connection, user)
            seconds = time.perf_counter() - start
            done.append((next((i for i in (0, 1) if rows == expected[i][user]), None), seconds))

    def model_number() -> int:
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        return json.load(connection.getresponse())["model"]

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        for swap in range(1, SWAPS + 2):
            while len(done) < n * swap // (SWAPS + 1) and not any(each.done() for each in clients):
                time.sleep(0.05)
            resident.append(server.memory_info().rss / 2**20)
            if swap <= SWAPS:
                draft = shutil.copyfile(files[swap % 2], live if swap % 4 < 2 else live.with_name("draft"))
                draft.replace(live)
                while model_number() <= swap:
                    time.sleep(0.1)
                last_swap_at = len(done)
        for each in clients:
            each.result()
    rate, equal = n / (time.perf_counter() - start), Counter(which for which, _ in done)
    waits = 1000 * np.percentile([seconds for _, seconds in done], [50, 99, 100])
    row(f"Requests a second from {CLIENTS} clients", [rate])
    row(f"Requests answered by the last of {SWAPS} swaps / in all", [last_swap_at, len(done)])
    row("Replies equal to the first model's / the second's / neither's", [equal[0], equal[1], equal[None]])
    row("Milliseconds for a request: median / 99th percentile / longest", waits)
    row("MiB resident before each swap, and at the end", resident)


def row(measure: str, figures: Iterable[float]) -> None:
    print(f"| {measure} | {' / '.join(f'{each:,.0f}' for each in figures)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs=2, type=Path)
    parser.add_argument("--requests", type=int, default=20_000, help="in the soak; 0 for none")
    options = parser.parse_args()
    models = [recbole_guesr.load(file) for file in options.files]
    users = np.random.default_rng(0).choice(models[0].user_ids, USERS).tolist()
    expected = [{user: model.recommend(user).to_dict("records") for user in users} for model in models]
    print("| Measure | Result |\n|---|---|")
    with TemporaryDirectory() as folder:
        live = shutil.copyfile(options.files[0], Path(folder, "model.pth"))
        with serving(live) as (server, port):
            one_at_a_time(models[0], port, users)
            if options.requests:
                soak(server, port, options.files, live, expected, options.requests)


if __name__ == "__main__":
    main()
