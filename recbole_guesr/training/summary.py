"""A run's record in a few lines, for a person."""

from typing import Any

from recbole_guesr.training.record import Record

_PROTOCOLS = {
    "future": "the rows are cut at two dates; a later visit (one user, one time) is a query to predict",
    "loo": "each user's last row is held out to test, and the one before to validate",
    "time": "each user's last tenth of rows is held out to test, and the tenth before to validate",
    "random": "a random tenth of each user's rows is held out to test, and another to validate",
    "ratings": "a random tenth of each user's ratings is held out to test",
    "custom": "your own split",
    "recbole": "RecBole's own split and rules for this model",
}
_METRICS = {
    "recall": "the share of a user's held-out items that are in their top k",
    "ndcg": "1 if the held-out items lead the list, and less the lower they stand",
    "mrr": "1 over the rank of the first held-out item, or 0 if none is in the top k",
    "mae": "the mean error of a predicted rating; lower is better",
    "rmse": "the root of the mean squared error; lower is better",
    "usermae": "the mean of each user's own mean error; lower is better",
    "ratingprecision": "the share of a user's k highest predictions that they rated well",
    "ratingrecall": "the share of their well-rated, held-out items that are among those k",
}


def summarise(record: Record) -> str:
    """A few lines for a person: the run, its metrics and where it is saved."""
    name = ":".join(filter(None, (record["model"], record["variant"])))
    # Where ratings are predicted, no list is made for seen items to be hidden from.
    split = record["split"] | ({"exclude_seen": None} if record["protocol"] == "ratings" else {})
    lines = [
        f"{name} on {record['dataset']}",
        f"Protocol {record['protocol']}: {_PROTOCOLS[record['protocol']]}",
        summarise_split(split),
        *_training(record),
        "",
        *_metric_table(record),
        "",
        *_legend(record),
        "",
        f"Saved {record['checkpoint']}, and this run's record as its .json",
    ]
    if "refit" in record:
        rows = record["refit"]["rows"]
        lines.append(f"The .pth was then trained again on all {rows:,} rows; the metrics are from before.")
    elif record["protocol"] == "future":
        lines.append("The .pth has not learned from the test period. For a model to serve, add --refit.")
    return "\n".join(lines)


def summarise_split(split: dict[str, Any]) -> str:
    """A line for the sizes, and one for each thing that a reader of the figures must know."""
    sizes = "{users:,} users, {items:,} items; {train_rows:,} / {valid_rows:,} / {test_rows:,} rows"
    lines = [f"{sizes.format(**split)} to train / validate / test"]
    for name, period in zip(("Validation", "Test"), split.get("periods", {}).values(), strict=False):
        queries = "{returning:,} returning, {live:,} live and {new:,} new queries".format(**period["queries"])
        shares = "{new_user_share:.0%} of its rows have a new user, and {new_item_share:.0%} a new item"
        lines.append(f"{name} from {period['from']} to {period['to']}: {queries}; {shares.format(**period)}")
    if split["unevaluated_users"] and "periods" not in split:
        lines.append(f"{split['unevaluated_users']:,} users have no validation or test row that is scored")
    lines += [
        f"{count:,} rows are not scored: {why}" for why, count in split.get("unscored_rows", {}).items()
    ]
    if split.get("exclude_seen") is not None:
        seen = "Seen items are candidates: a list may hold what its user has had"
        if split["exclude_seen"]:
            seen = "Seen items are hidden: a list leaves out what its user has had"
        share = split["repeated_test_share"]
        lines.append(f"{seen}; {share:.1%} of the test items are such repeats" if share else seen)
    return "\n".join(lines)


def _training(record: Record) -> list[str]:
    """The other `details` are for those who study the model, and stay in the record."""
    details, seconds, lines = record["details"], record["epoch_seconds"], []
    if "pretrain_epochs" in details:
        lines.append("Pre-trained for {pretrain_epochs} epochs in {pretrain_seconds} s".format(**details))
    if len(seconds) > 1:
        rate = record["train_targets"] * len(seconds) / sum(seconds)
        lines.append(
            f"Trained {len(seconds)} epochs in {sum(seconds):.1f} s, at {rate:,.0f} rows a second; "
            f"epoch {record['best_epoch']} was kept"
        )
    if len(sizes := details.get("cluster_sizes", ())) > 1:
        lines.append(
            f"Users are compared within {len(sizes)} clusters of {min(sizes):,} to {max(sizes):,} users: "
            f"{details['share_of_user_pairs_compared']:.0%} of all pairs"
        )
    return lines


def _columns(record: Record) -> dict[str, dict[str, float]]:
    results = {"valid": record["best_valid_result"], "test": record["test_result"]}
    results |= record.get("baselines", {})
    results |= {f"{kind} test": each for kind, each in record.get("kinds", {}).items()}
    return {title: result for title, result in results.items() if result}


def _metric_table(record: Record) -> list[str]:
    columns = _columns(record)
    metrics = list(next(iter(columns.values()), ()))
    width, sizes = max(map(len, metrics), default=0), [max(9, len(title) + 2) for title in columns]
    lines = [" " * width + "".join(map(str.rjust, columns, sizes))]
    for name in metrics:
        figures = (f"{result[name]:.4f}" for result in columns.values())
        lines.append(name.ljust(width) + "".join(map(str.rjust, figures, sizes)))
    return lines


def _legend(record: Record) -> list[str]:
    """A line for each column of the table, and for each kind of its rows."""
    scored = "returning users' first visits in the {} period" if "kinds" in record else "the {} rows"
    meanings = {
        "valid": f"the score on {scored.format('validation')}",
        "test": f"the score on {scored.format('test')}, which the model had not seen",
        "RecentPop": "the same test for a rule that lists what is popular now",
        "OwnItems": "the same test for a rule that lists a user's own items first",
        "live test": "the score on later visits in the test period, each asked at its own time",
        "new test": "the score on users' very first visits, which get what is popular now",
    }
    if record["split"].get("exclude_seen"):
        meanings["OwnItems"] += ", which are hidden here"
    columns = _columns(record)
    legend = {title: meanings[title] for title in columns}
    for metric in next(iter(columns.values()), ()):
        name, at, _ = metric.partition("@")
        legend[f"{name}@k" if at else name] = _METRICS.get(name, "RecBole's metric of that name")
    width = max(map(len, legend), default=0)
    lines = [f"{term.ljust(width)}  {meaning}" for term, meaning in legend.items()]
    if record["settings"].get("evidence") is True:
        lines += [
            "The model's last step, a small ranker, was fitted on the validation rows.",
            "To keep valid fair, each user is scored there by a ranker that was fitted on others.",
        ]
    return lines
