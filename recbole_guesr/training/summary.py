"""A run's record in a few lines, for a person."""

from typing import Any

from recbole_guesr.training.record import Record


def summarise(record: Record) -> str:
    """A few lines for a person: the run, its metrics and where it is saved."""
    name = ":".join(filter(None, (record["model"], record["variant"])))
    seconds = record["epoch_seconds"]
    lines = [
        f"{name} on {record['dataset']}, protocol {record['protocol']}",
        summarise_split(record["split"]),
    ]
    if len(seconds) > 1:
        rate = record["train_targets"] * len(seconds) / sum(seconds)
        lines.append(
            f"Best epoch {record['best_epoch']} of {len(seconds)}; "
            f"{sum(seconds):.1f} s of training at {rate:,.0f} targets a second"
        )
    lines += [f"{key.replace('_', ' ').capitalize()}: {value}" for key, value in record["details"].items()]
    lines += ["", *_metric_table(record), "", f"Saved {record['checkpoint']} and its .json"]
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
        seen = "Seen items are " + ("hidden" if split["exclude_seen"] else "candidates")
        share = split["repeated_test_share"]
        lines.append(
            f"{seen}; {share:.1%} of test targets repeat an item of the user's input" if share else seen
        )
    return "\n".join(lines)


def _metric_table(record: Record) -> list[str]:
    """Under `future`, valid and test are for returning users, and so are the baselines."""
    results = {"valid": record["best_valid_result"], "test": record["test_result"]}
    results |= record.get("baselines", {}) | {
        f"{kind} test": each for kind, each in record.get("kinds", {}).items()
    }
    columns = {title: result for title, result in results.items() if result}
    metrics = list(next(iter(columns.values()), ()))
    width, sizes = max(map(len, metrics), default=0), [max(9, len(title) + 2) for title in columns]
    lines = [" " * width + "".join(map(str.rjust, columns, sizes))]
    for name in metrics:
        figures = (f"{result[name]:.4f}" for result in columns.values())
        lines.append(name.ljust(width) + "".join(map(str.rjust, figures, sizes)))
    return lines + _notes(record)


def _notes(record: Record) -> list[str]:
    notes = []
    if "kinds" in record:
        notes.append(
            "Figures are for returning users' next visits. Live is a later visit, and new a first one."
        )
    if "baselines" in record:
        notes.append(
            "RecentPop lists what is popular now, and OwnItems a user's own items first, in the same test."
        )
    if record["settings"].get("evidence") is True:
        notes.append(
            "The evidence ranker was fitted on the validation rows, so the valid figures are cross-fitted."
        )
    return notes
