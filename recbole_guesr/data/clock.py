"""Times as dates, where their size shows that they count from 1970."""

from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.errors import UserError

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The years 1973 to 2286, in seconds. A smaller number is more likely a count of something else.
_EARLIEST, _LATEST = 10**8, 10**10


def unit_of(times: NDArray) -> str | None:
    """The unit in which the times are dates; None if there is none."""
    typical = float(np.median(times[:: len(times) // 1_000 + 1]))
    return next((unit for unit, size in UNITS.items() if _EARLIEST <= typical / size < _LATEST), None)


def read_time(name: str, value: Any, unit: str | None) -> float:
    """A user's date, or number in the data's own unit, as one of its times. A date with no offset is UTC."""
    if isinstance(value, Real) and not isinstance(value, bool):
        if unit and -_EARLIEST < cast(float, value) < _EARLIEST:
            raise UserError(
                f"{name}={value} is too small for one of the data's times. Write a date, as 2024-03-01."
            )
        return cast(float, value)
    if unit is None:
        raise UserError(f"{name}={value}: the data's times are not dates. Give a number in their own unit.")
    try:
        moment = pd.to_datetime(str(value), format="ISO8601", utc=True)
    except ValueError:
        moment = pd.NaT
    if moment is pd.NaT:
        raise UserError(f"{name}={value} is not a date such as 2024-03-01 or '2024-03-01 18:00'.")
    return int(moment.to_datetime64().astype(np.int64)) * UNITS[unit] // UNITS[moment.unit]


def show_time(time: float, unit: str | None) -> str:
    if unit is None:
        return f"{time:.15g}"
    moment = np.datetime64(int(time // UNITS[unit]), "s")  # pandas cannot hold every stray date
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def end_of(times: NDArray) -> float:
    """The last time that is no stray date. One such, as 2099-12-31, would make every other row ancient.

    A stray is among the last thousandth of the rows, and lies further beyond the rest than those are long.
    """
    first, last = np.quantile(times, [0.001, 0.999], method="lower").tolist()
    return (times[times - last <= last - first] if first < last and unit_of(times) else times).max().item()


def has_clock(users: NDArray, times: NDArray) -> bool:
    """Whether the times of rows, which stand by user and then by time, can be compared between users.

    They cannot where all are equal, or where they number the rows, down the file or within each history.
    Filters and splits leave holes in such numbers.
    """
    if times.min() == times.max() or (not unit_of(times) and _number_the_rows(times)):
        return False
    same_user = users[1:] == users[:-1]
    gaps, starts = np.diff(times)[same_user], times[np.append(True, ~same_user)]
    return not (len(gaps) and gaps.min() == 1 and np.median(gaps) <= 2 and 0 <= np.median(starts) <= 3)


def _number_the_rows(times: NDArray) -> bool:
    gaps = np.diff(np.sort(times))
    return bool(gaps.all() and np.median(gaps, overwrite_input=True) == 1)
