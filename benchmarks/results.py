"""The tables of docs/results/results.md, each from one call of `compare`. results.yaml defines them.

    python benchmarks/results.py list                 the tables, their rows and their number of runs
    python benchmarks/results.py tune                 search one-pass SASRec's settings, on validation rows
    python benchmarks/results.py future               one table, into results/future/
    python benchmarks/results.py records              every table whose name starts so
    python benchmarks/results.py parts --datasets sports --models network no-buckets --seeds 201

All tables keep their runs in `--output`, and reuse them until the data, the settings or the code change. So
an interrupted command goes on where it stopped, and several processes can each take a part, as the last line
does. A part is printed and not kept: the whole command then writes the table from the finished runs.

Any other --key=value is a setting for every run, such as --epochs=1 for a trial.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from recbole_guesr import UserError, compare, tune
from recbole_guesr.cli.options import parse_settings
from recbole_guesr.files import write_text

HERE = Path(__file__).parent
PLAN = yaml.safe_load((HERE / "results.yaml").read_bytes())
DATASETS, ROWS, TABLES = PLAN["datasets"], PLAN["rows"], PLAN["tables"]
SASREC = "SASRec"


def data_settings(name, options):
    settings = {"data_path": str(options.data_path)} | DATASETS[name]["settings"]
    for key in ("dataset", "items"):
        if settings.get(key, "").endswith(".csv.gz"):
            settings[key] = str(options.data_path / settings[key])
    return settings


def untuned_sasrec(name):
    rivals = DATASETS[name]["rivals"]
    return rivals[SASREC] | {key: values[0] for key, values in rivals["search"].items()}


def tuned_file(name, options):
    return options.tuned / f"{DATASETS[name]['tuned_on']}.yaml"


def row_settings(label, name, options):
    """A row's own settings, over those that its kind of model has on this data set."""
    own = dict(ROWS[label])
    del own["model"]
    kind = own.pop("like", None)
    if kind != SASREC:
        return DATASETS[name]["rivals"].get(kind, {}) | own | options.settings
    path = tuned_file(name, options)
    tuned = yaml.safe_load(path.read_bytes()) if path.exists() else {}
    return untuned_sasrec(name) | tuned | own | options.settings


def chosen(names, wanted):
    return [name for name in names if wanted is None or name in wanted]


def make_table(title, options):
    """Returns whether every run finished."""
    table = TABLES[title]
    names, labels = chosen(table["datasets"], options.datasets), chosen(table["rows"], options.models)
    sections = {name: data_settings(name, options) for name in names}
    datasets = {name: section.pop("dataset") for name, section in sections.items()}
    for name, section in sections.items():
        section |= {label: row_settings(label, name, options) for label in labels}
    is_part = options.datasets or options.models or options.seeds or options.settings
    with TemporaryDirectory() as scratch:
        output = Path(scratch) if is_part else options.output / title
        results = compare(
            {label: ROWS[label]["model"] for label in labels},
            datasets,
            seeds=options.seeds or table["seeds"],
            baseline=table["baseline"] if table.get("baseline") in labels else None,
            columns=table.get("columns", PLAN["columns"]),
            output=output,
            runs_dir=options.output,
            **sections,
        )
        print(f"## {title}\n\n{(output / 'results.md').read_text(encoding='utf-8')}", flush=True)
    untuned = [name for name in names if not tuned_file(name, options).exists()]
    if untuned and any(ROWS[label].get("like") == SASREC for label in labels):
        print(f"SASRec has not been tuned for {', '.join(untuned)}. The command `tune` does that.\n")
    return (results["status"] == "ok").all()


def tune_sasrec(name, options):
    """Random trials, and the untuned settings, which stand unless a trial beats them on validation rows."""
    rivals, folder = DATASETS[name]["rivals"], options.output / "tuning" / name
    folder.mkdir(parents=True, exist_ok=True)
    fixed = {"variant": "one-pass"} | data_settings(name, options) | rivals[SASREC] | options.settings
    trials, searches = options.trials or rivals["trials"], []
    for choices, count in ((1, 1), (None, trials)):
        space = "".join(f"{key} choice {values[:choices]}\n" for key, values in rivals["search"].items())
        write_text(folder / "space.hyper", space)
        search = {"params_file": folder / "space.hyper", "algo": "random", "max_evals": count}
        searches.append(tune(SASREC, output=folder, **search, **fixed))
    scores = [search.record["best_valid_result"]["ndcg@10"] for search in searches]
    text = (
        f"# One-pass SASRec on {name}. Validation NDCG@10 is {scores[0]} untuned, "
        f"and {scores[1]} in the best of {trials} random trials.\n"
    ) + yaml.safe_dump(searches[scores.index(max(scores))].best_params)
    options.tuned.mkdir(parents=True, exist_ok=True)
    write_text(tuned_file(name, options), text)
    print(text)


def list_tables():
    for title, table in TABLES.items():
        count = len(table["datasets"]) * len(table["rows"]) * len(table["seeds"])
        print(f"{title}: at most {count} runs, with seeds", *table["seeds"])
        print("  --datasets", *table["datasets"])
        print("  --models", *table["rows"])


def parse(arguments):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("table", help="a table's name or its start; or list, or tune")
    parser.add_argument("--data_path", type=Path, default=Path("dataset"), help="the data sets' folder")
    parser.add_argument("--output", type=Path, default=Path("results"), help="for runs and tables")
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, metavar="NAME", help="only these")
    parser.add_argument("--models", nargs="+", choices=ROWS, metavar="ROW", help="only these")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of the table's")
    parser.add_argument("--trials", type=int, help="for tune, in place of the number in results.yaml")
    parser.add_argument("--tuned", type=Path, default=HERE / "tuned", help="where tune's choices are kept")
    options, settings = parser.parse_known_args(arguments)
    options.settings = parse_settings(settings)
    return options


def main(arguments=None):
    options = parse(arguments)
    if options.table == "list":
        list_tables()
    elif options.table == "tune":
        for name in dict.fromkeys(DATASETS[name]["tuned_on"] for name in options.datasets or DATASETS):
            tune_sasrec(name, options)
    else:
        titles = [
            title
            for title, table in TABLES.items()
            if title.startswith(options.table)
            and chosen(table["datasets"], options.datasets)
            and chosen(table["rows"], options.models)
        ]
        if not titles:
            raise UserError("No table has that name, with those data sets and rows. `list` shows them.")
        finished = [make_table(title, options) for title in titles]
        if not all(finished):
            raise UserError("Some runs failed. The notes under the tables say why.")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
