"""The tables of docs/results/results.md, each from one command.

    python benchmarks/results.py TABLE --data_path=DIR [--output=results]

results.yaml holds each table's comparisons. Finished runs in `--output` are reused, by other tables too.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
import yaml

from recbole_guesr.comparison.compare import run_all
from recbole_guesr.comparison.plan import enter
from recbole_guesr.comparison.report.table import CUT_SHORT, p_text
from recbole_guesr.comparison.standings import Standings
from recbole_guesr.training.run import start_logging

TABLES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())["tables"]
# Rare targets are this share of all test targets: those whose items have the fewest training rows.
RARE_SHARE = 0.4


def outcomes(options, models, seeds=1, **settings):
    settings |= {"data_path": options.data_path, "val_interval": None}
    if "items" in settings:  # a table and its item table, as files
        settings |= {
            key: str(Path(options.data_path, settings[key])) for key in ("dataset", "items") if settings[key]
        }
    found = run_all(enter(models, (), settings), [{}], seeds, options.output)
    if error := max(outcome.error for outcome in found):
        sys.exit(error)
    return found


def figure(values):
    values = pd.Series(values)
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")


def rare_recall(run):
    popularity = run.targets["popularity"]
    return run.targets["outcome"][popularity <= popularity.quantile(RARE_SHARE)].mean()


def row(dataset, standings, model):
    """The change and p are for NDCG@10 against the first model, paired over users."""
    first, runs = standings.labels[0], standings.runs[model]
    change = ["", ""]
    if model != first:
        tests = standings.tests.set_index(["metric", "model", "other"])
        own, base = (standings.by_user[label]["ndcg@10"].mean() for label in (model, first))
        change = [f"{own / base - 1:+.1%}", p_text(tests.loc[("ndcg@10", first, model), "p"])]
    return [
        f"{Path(dataset).parts[0]}, `{standings.record['protocol']}`",
        f"{model} {CUT_SHORT}" if any(run.cut_short for run in runs) else model,
        str(len(runs)),
        *(figure([run.users[metric].mean() for run in runs]) for metric in ("recall@10", "ndcg@10")),
        *change,
        figure([rare_recall(run) for run in runs]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data_path", required=True)
    parser.add_argument("--output", type=Path, default=Path("results"))
    options = parser.parse_args()
    start_logging(None)
    print("| Data | Model | Seeds | Recall@10 | NDCG@10 | Change | p | Rare Recall@10 |")
    print("|---|---|---:|---|---|---:|---:|---|")
    for group in TABLES[options.table]:
        standings = Standings([each for comparison in group for each in outcomes(options, **comparison)])
        for model in standings.labels:
            print("|", " | ".join(row(group[0]["dataset"], standings, model)), "|", flush=True)


if __name__ == "__main__":
    main()
