"""The `future` protocol: two cuts in time, the same for everyone, and the visits that follow each.

A visit is a user's rows at one time.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recbole_guesr.data.clock import read_time, show_time, unit_of
from recbole_guesr.data.queries import SplitRows
from recbole_guesr.data.splits import TEST, TRAIN, VALID
from recbole_guesr.errors import UserError

RETURNING, LIVE, NEW = KINDS = ("returning", "live", "new")
# Each period is a tenth of the rows, and a fold lies one period before the last.
PERIODS = 10
MOST_LIVE, MOST_LIVE_OF_A_USER = 10_000, 20


class Visits(NamedTuple):
    """Visit v is the rows from `starts[v]` to before `stops[v]`."""

    starts: NDArray
    stops: NDArray


def split_by_time(times: NDArray, valid_from: Any = None, test_from: Any = None, fold: int = 0) -> NDArray:
    """Each row's part. Rows after the test period of an earlier `fold` are UNUSED."""
    ordered, unit = np.sort(times), unit_of(times)
    given = {"valid_from": valid_from, "test_from": test_from}
    dates = {name: read_time(name, value, unit) for name, value in given.items() if value is not None}
    if dates and fold:
        raise UserError(f"Folds choose their own dates. Leave out {next(iter(dates))}.")
    if len(dates) == 2 and dates["valid_from"] >= dates["test_from"]:
        raise UserError(f"valid_from must come before test_from, and {valid_from} does not.")
    places = {name: int(np.searchsorted(ordered, time)) for name, time in dates.items()}
    end = len(times) * (PERIODS - fold) // PERIODS
    usual_test = (places["valid_from"] + end) // 2 if "valid_from" in places else end - len(times) // PERIODS
    test = places.get("test_from", usual_test)
    valid = places.get("valid_from", test - test // (PERIODS - fold - 1))
    # A row's part follows from its time alone, so no cut divides a visit.
    cuts = ordered[[place for place in (valid, test, end) if place < len(times)]]
    return sum((times >= cut for cut in cuts), np.zeros(len(times), np.int8))


def returning_users(users: NDArray, parts: NDArray) -> int:
    """How many users with an earlier row come back, in the period that has fewer."""
    size = users.max() + 1
    had = [np.bincount(users[parts == part], minlength=size) > 0 for part in (TRAIN, VALID, TEST)]
    return int(min((had[TRAIN] & had[VALID]).sum(), ((had[TRAIN] | had[VALID]) & had[TEST]).sum()))


def visits_of(split: SplitRows, part: int) -> dict[str, Visits]:
    """Every visit of one period, by its kind of query."""
    rows = np.flatnonzero(split.parts == part)
    users, times = split.rows.users[rows], split.rows.times[rows]
    opens_user = np.diff(users, prepend=0) != 0
    opens = np.flatnonzero(opens_user | np.append(True, times[1:] != times[:-1]))
    starts, stops = rows[opens], rows[np.append(opens[1:], len(rows)) - 1] + 1
    is_new, is_first = starts == split.offsets[users[opens]], opens_user[opens]
    chosen = {RETURNING: is_first & ~is_new, LIVE: ~is_first, NEW: is_new}
    return {kind: Visits(starts[mask], stops[mask]) for kind, mask in chosen.items()}


def sample_live(visits: Visits, users: NDArray, seed: int) -> Visits:
    """Some of the visits, where there are many in all or for one user. `users` are those of all rows."""
    order = np.random.default_rng(seed).permutation(len(visits.starts))
    owners = users[visits.starts[order]]
    by_owner = owners.argsort(kind="stable")
    places = np.empty(len(order), np.int64)
    places[by_owner] = np.arange(len(order)) - np.searchsorted(owners[by_owner], owners[by_owner])
    kept = np.sort(order[places < MOST_LIVE_OF_A_USER][:MOST_LIVE])
    return Visits(visits.starts[kept], visits.stops[kept])


def describe_period(split: SplitRows, part: int, seed: int) -> dict[str, Any]:
    """Its dates, its queries of each kind, and the shares of its rows whose user or item is new."""
    rows, inside, before = split.rows, split.parts == part, split.parts < part
    visits, unit = visits_of(split, part), unit_of(rows.times)
    visits[LIVE] = sample_live(visits[LIVE], rows.users, seed)
    return {
        "from": show_time(rows.times[inside].min(), unit),
        "to": show_time(rows.times[inside].max(), unit),
        "queries": {kind: len(each.starts) for kind, each in visits.items()},
        "unsampled_rows": int(
            inside.sum() - sum((each.stops - each.starts).sum() for each in visits.values())
        ),
        "new_user_share": float(1 - np.isin(rows.users[inside], rows.users[before]).mean()),
        "new_item_share": float(1 - np.isin(rows.items[inside], rows.items[before]).mean()),
    }


def order_in_visit(users: NDArray, items: NDArray) -> NDArray:
    """A key that scatters a visit's rows. Their order in a file, often by product code, foretells nothing."""
    mixed = (users.astype(np.uint64) << np.uint64(32) | items.astype(np.uint64)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
