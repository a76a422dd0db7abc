"""Time `recommend` on Sports and on a million items, and `convert` on ten million rows.

    python benchmarks/serving.py --data_path DIR

DIR holds sports/. Prints Markdown tables. Needs Linux, about 3 GiB of memory and 2 GB of temporary files.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import duckdb
import faiss
import numpy as np
import pandas as pd
import torch
from recbole.utils import case_study

import recbole_guesr
from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.evidence.stored import Reranker
from recbole_guesr.serving.guesr_scorer import GUESRScorer
from recbole_guesr.serving.loading import DEFAULT_PROBES, recommender_of
from recbole_guesr.serving.model_file import ModelFile, read_model_file
from recbole_guesr.serving.recommender import Recommender
from recbole_guesr.serving.retrieval import ApproximateIndex
from recbole_guesr.training.configuration import configure
from recbole_guesr.training.run import prepare

K = 10
# A child's ru_maxrss starts from its parent's, so the child reports its own peak.
MEASURED_COMMAND = """
import re, sys, recbole_guesr.cli
assert recbole_guesr.cli.main() == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], "torch" in sys.modules)
"""


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = perf_counter()
    result = function(*arguments)
    return perf_counter() - start, result


def run_command(*arguments: Any) -> tuple[float, float, str]:
    """Seconds, peak GiB and whether torch was imported, for a command in a new process."""
    command = [sys.executable, "-c", MEASURED_COMMAND, *map(str, arguments)]
    seconds, output = timed(subprocess.check_output, command)
    peak, has_torch = output.split()[-2:]
    return seconds, int(peak) / 2**20, "yes" if has_torch == b"True" else "no"


def milliseconds_each(model: Recommender, users: Sequence[str]) -> np.ndarray:
    model.recommend(users[0])
    return np.array([1000 * timed(model.recommend, user, K)[0] for user in users])


def sample(ids: list[str], count: int) -> list[str]:
    return np.random.default_rng(0).choice(ids, count, replace=False).tolist()


def print_table(header: str, *rows: str) -> None:
    print(
        f"| {header} |",
        "|" + "---|" * (header.count("|") + 1),
        *(f"| {row} |" for row in rows),
        "",
        sep="\n",
        flush=True,
    )


def stock_rate(data_path: Path) -> float:
    """Users a second of `full_sort_topk`, at the best of three batch sizes. Weights do not affect it."""
    config = configure(
        {
            "model": "SASRec",
            "dataset": "sports",
            "data_path": str(data_path),
            "protocol": "recbole",
            "use_gpu": False,
        }
    )
    train_data, _, test_data = prepare(config)
    model = config.model_class(config, train_data.dataset)
    users = np.random.default_rng(0).choice(np.arange(1, train_data.dataset.user_num), 2048, replace=False)

    def recommend(size: int) -> None:
        for block in users.reshape(-1, size):
            case_study.full_sort_topk(block, model, test_data, K, config["device"])

    return max(len(users) / timed(recommend, size)[0] for size in (32, 128, 512))


def sports(path: Path, data_path: Path) -> None:
    model = recbole_guesr.load(path)
    seconds, rows = timed(lambda: sum(map(len, model.recommend_all(K))))
    assert rows == K * len(model.user_ids)
    ours, stock = len(model.user_ids) / seconds, stock_rate(data_path)
    median, slow = np.percentile(milliseconds_each(model, sample(model.user_ids, 2000)), [50, 99])
    command_seconds, peak, _ = run_command("recommend", path, f"--users={model.user_ids[0]}")
    print_table(
        "Sports, top 10 | Result",
        f"`recommend_all`, GUESR | {ours:,.0f} users a second",
        f"RecBole's `full_sort_topk`, SASRec | {stock:,.0f} users a second",
        f"Ratio | {ours / stock:.1f}x",
        f"One `recommend` call, median / 99th percentile | {median:.2f} / {slow:.2f} ms",
        f"The `recommend` command for one user, start-up included | {command_seconds:.1f} s, {peak:.2f} GiB",
    )


def scattered(real: torch.Tensor, count: int) -> torch.Tensor:
    """Trained vectors, each moved in a random direction by the distance to its nearest trained neighbour."""
    squared_gaps = torch.from_numpy(faiss.knn(real.numpy(), real.numpy(), 2)[0][:, 1])
    parents = torch.randint(len(real), (count,))
    directions = torch.nn.functional.normalize(torch.randn(count, real.shape[1]))
    return directions.mul_(squared_gaps[parents, None].sqrt()).add_(real[parents])


def gaussian(real: torch.Tensor, count: int) -> torch.Tensor:
    """Vectors with the trained ones' mean and covariance, and no clusters for an index to find."""
    return torch.addmm(real.mean(0), torch.randn(count, real.shape[1]), torch.linalg.cholesky(real.T.cov()).T)


def enlarged(file: ModelFile, make: Callable[[torch.Tensor, int], torch.Tensor], items: int) -> ModelFile:
    """The trained items stay, so the users' interests are real. It has no evidence."""
    torch.manual_seed(0)
    vectors = file.model["items"]
    added = make(vectors[1:], items - len(file.item_ids))
    ids = [*file.item_ids, *(f"new-{number}" for number in range(len(added)))]
    model = file.model | {"items": torch.cat([vectors, added])}
    return replace(file, item_ids=ids, n_with_rows=len(ids), model=model, reranker=None)


def with_evidence(large: ModelFile, reranker: Reranker) -> ModelFile:
    """The real rows' counts, with no text, and the trained ranker."""
    size = len(large.item_ids)
    counted = Reranker.of(
        large.rows(),
        Catalogue(large.item_ids, [""] * size, [()] * size),
        reranker.ranker,
        candidates=np.arange(size + 1) > 0,
        vectors=None,
        visits=False,
        ids_only=True,
        exclude_seen=True,
    )
    return replace(large, reranker=replace(counted, vectors=large.model["items"]))


def index_rows(name: str, file: ModelFile, probes: Sequence[int]) -> list[str]:
    scorer, users = GUESRScorer(file), sample(file.user_ids, 512)
    build_seconds, index = timed(ApproximateIndex, scorer, 1)

    def measure(model: Recommender) -> tuple[float, float, pd.DataFrame]:
        alone = float(np.median(milliseconds_each(model, users[:50])))
        seconds, table = timed(model.recommend, users, K)
        return 1000 * seconds / len(users), alone, table

    exact_batched, exact_alone, truth = measure(recommender_of(file, scorer=scorer))
    rows = [f"{name} | exact | | {exact_batched:.2f} | {exact_alone:.1f} | 100%"]
    for index.index.nprobe in probes:
        batched, alone, table = measure(Recommender(file, scorer, index, recommender_of))
        found = len(table.merge(truth, on=["query", "item_id"])) / len(truth)
        rows.append(
            f"{name} | {index.index.nprobe} probes | {build_seconds:.0f} s | {batched:.2f} "
            f"({exact_batched / batched:.0f}x) | {alone:.1f} ({exact_alone / alone:.0f}x) | {found:.1%}"
        )
    return rows


def million(path: Path, _data_path: Path) -> None:
    file, probes = read_model_file(path), (DEFAULT_PROBES // 2, DEFAULT_PROBES, DEFAULT_PROBES * 2)
    rows = [
        row
        for make in (scattered, gaussian)
        for row in index_rows(make.__name__, enlarged(file, make, 10**6), probes)
    ]
    if file.reranker:
        large = with_evidence(enlarged(file, scattered, 10**6), file.reranker)
        rows += index_rows("scattered, with evidence", large, [DEFAULT_PROBES])
    print_table(
        "Vectors | Search | Build | ms a user in a batch | ms for one query | Exact top 10 found", *rows
    )


def conversion() -> None:
    rows = """
        SELECT md5((hash(range) % 1000000)::VARCHAR)[:22] AS user_id,
            md5((hash(range + 1) % 200000)::VARCHAR)[:22] AS business_id, 1 + range % 5 AS stars,
            TIMESTAMP '2020-01-01' + to_seconds(hash(range + 2) % 100000000) AS date
        FROM range(10000000)
    """
    duckdb.execute(f"SET enable_progress_bar = false; COPY ({rows}) TO 'rows.csv'").fetchall()
    seconds, peak, has_torch = run_command("convert", "rows.csv", "--dataset=large")
    size = Path("rows.csv").stat().st_size / 1e6
    print_table(
        "`convert` | Time | Peak memory | Imports torch",
        f"10 million rows, {size:.0f} MB of CSV | {seconds:.0f} s | {peak:.2f} GiB | {has_torch}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data_path", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument(
        "--model_file", type=lambda text: Path(text).resolve(), help="GUESR trained on Sports"
    )
    parser.add_argument("--epochs", type=int, default=10, help="to train for, with no --model_file")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=("sports", "million", "convert"),
        default=["sports", "million", "convert"],
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        path = options.model_file
        for part in (part for part in (sports, million) if part.__name__ in options.parts):
            settings = {"data_path": options.data_path, "epochs": options.epochs, "eval_step": options.epochs}
            path = path or Path(recbole_guesr.train("GUESR", "sports", **settings)["checkpoint"])
            part(path, options.data_path)
        if "convert" in options.parts:
            conversion()


if __name__ == "__main__":
    main()
