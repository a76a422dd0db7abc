"""Which of a table's rows are new to a model, and where they stand in time.

The old and the new rows number their users and items alike, and the old stand by user and then by time.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.data.clock import UNITS, end_of, has_clock, show_time, unit_of
from recbole_guesr.data.interactions import Interactions
from recbole_guesr.errors import UserError

_INTERVAL = r"([\[(])([^,]+),([^])]+)([])])"


def by_time(old: Interactions, new: Interactions) -> Interactions:
    """The new rows that `old` lacks, in its unit of time."""
    new = replace(new, times=_in_unit_of(old.times, new.times))
    if (unit := unit_of(old.times)) is None:
        return new[~_already_there(old[old.times >= new.times.min()], new)]
    # A spreadsheet saves times without their seconds, or as dates, and such rows are still the same rows.
    day, minute, second = (seconds * UNITS[unit] for seconds in (86_400, 60, 1))
    old = old[old.times >= new.times.min() // day * day]
    for grain in (day, minute, second):
        if not ((old.times % grain).any() and (new.times % grain).any()):
            return new[~_already_there(*(replace(each, times=each.times // grain) for each in (old, new)))]
    return new[~_already_there(old, new)]


def by_order(old: Interactions, new: Interactions) -> Interactions:
    """Where either side has no times, the new rows come after the old, in their own order.

    Nothing tells an overlap from a repeat then, unless the table gives its users' histories from the start.
    """
    theirs = old[np.isin(old.users, new.users)]
    again = _already_there(replace(theirs, times=_places(theirs)), replace(new, times=_places(new)))
    if again.sum() > max(len(theirs) / 2, 1):
        new = new[~again]
    if has_clock(old.users, old.times):
        return replace(new, times=np.full(len(new), end_of(old.times)))
    # The numbers go on as they were, down the file or within each history, so they never pass for a clock.
    if len(np.unique(old.times)) == len(old):
        return replace(new, times=old.times.max() + 1 + np.arange(len(new)))
    lasts = np.zeros(len(new.user_ids) + 1, old.times.dtype)
    np.maximum.at(lasts, old.users, old.times)
    return replace(new, times=lasts[new.users] + 1 + _places(new))


def pass_filter(rows: Interactions, settings: dict[str, Any]) -> NDArray:
    """Which rows have a rating that the model's `val_interval` allows."""
    intervals = (settings["val_interval"] or {}).get(settings["RATING_FIELD"])
    if intervals is None or not len(rows):
        return np.ones(len(rows), bool)
    if rows.ratings is None:
        raise UserError(
            f"The model learns only from ratings in {intervals}, and the new rows have none. "
            "Name their column with --rating_column."
        )
    allowed = np.zeros(len(rows), bool)
    for opens, low, high, closes in re.findall(_INTERVAL, str(intervals)):
        ends = float(low), float(high)
        above = rows.ratings >= ends[0] if opens == "[" else rows.ratings > ends[0]
        allowed |= above & (rows.ratings <= ends[1] if closes == "]" else rows.ratings < ends[1])
    return allowed


def _places(rows: Interactions) -> NDArray:
    """How many rows of its user stand before each."""
    return pd.Series(rows.users).groupby(rows.users).cumcount().to_numpy()


def _already_there(old: Interactions, new: Interactions) -> NDArray:
    """Each old row accounts for one new row of its user, item and time. So a table may hold a row twice."""
    keys = [np.append(getattr(old, name), getattr(new, name)) for name in ("users", "items", "times")]
    groups = pd.Series(np.arange(len(old) + len(new)) < len(old)).groupby(keys, sort=False)
    return (groups.cumcount() < 2 * groups.transform("sum")).to_numpy()[len(old) :]


def _in_unit_of(known: NDArray, times: NDArray) -> NDArray:
    wanted, found = unit_of(known), unit_of(times)
    if wanted == found:
        return times
    if wanted is None or found is None:
        raise UserError(
            f"The new times, such as {show_time(times[0], found)}, cannot be compared with the model's, "
            f"which end at {show_time(end_of(known), wanted)}. Name the right column with --time_column, or "
            "give --file_order if the rows follow the model's."
        )
    if UNITS[wanted] > UNITS[found]:
        return times * (UNITS[wanted] // UNITS[found])
    ratio = UNITS[found] // UNITS[wanted]
    return times / ratio if (times % ratio).any() else times // ratio
