"""The tables of docs/results.md, each from one command.

    python benchmarks/results.py TABLE --data_path=DIR [--output=results]

results.yaml holds each table's comparisons. Finished runs in `--output` are reused, by other tables too.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
import yaml

from recbole_guesr import compare
from recbole_guesr.comparison import outcomes
from recbole_guesr.comparison.report.table import CUT_SHORT, p_text
from recbole_guesr.comparison.significance import paired_p

TABLES = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())["tables"]
# Rare targets are this share of all test targets: those whose items have the fewest training rows.
RARE_SHARE = 0.4


def finished_runs(comparison, options):
    """{model: its runs}, in the order listed."""
    table = compare(**comparison, data_path=options.data_path, output=options.output, val_interval=None)
    if table["error"].any():
        sys.exit(table["error"].max())
    saved = map(outcomes.load, options.output.glob("runs/*.npz"))
    kept = {run.record["checkpoint"]: run for run in saved if run}
    return {
        model: [kept[path] for path in paths]
        for model, paths in table.groupby("model", sort=False)["checkpoint"]
    }


def figure(values):
    values = pd.Series(values)
    return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")


def rare_recall(run):
    popularity = run.targets["popularity"]
    return run.targets["outcome"][popularity <= popularity.quantile(RARE_SHARE)].mean()


def row(model, runs, first):
    """The change and p are for NDCG@10 against the `first` model's runs, paired over users."""
    own, base = (sum(run.users["ndcg@10"] for run in each) / len(each) for each in (runs, first))
    change = [f"{own.mean() / base.mean() - 1:+.1%}", p_text(paired_p((own - base).to_numpy()))]
    return [
        "{dataset}, `{protocol}`".format(**runs[0].record),
        model + f" {CUT_SHORT}" * any(run.cut_short for run in runs),
        str(len(runs)),
        *(figure([run.users[metric].mean() for run in runs]) for metric in ("recall@10", "ndcg@10")),
        *(["", ""] if runs is first else change),
        figure([rare_recall(run) for run in runs]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--data_path", required=True)
    parser.add_argument("--output", type=Path, default=Path("results"))
    options = parser.parse_args()
    print("| Data | Model | Seeds | Recall@10 | NDCG@10 | Change | p | Rare Recall@10 |")
    print("|---|---|---:|---|---|---:|---:|---|")
    for group in TABLES[options.table]:
        runs = {
            model: each for comparison in group for model, each in finished_runs(comparison, options).items()
        }
        for model, own in runs.items():
            print("|", " | ".join(row(model, own, next(iter(runs.values())))), "|", flush=True)


if __name__ == "__main__":
    main()
