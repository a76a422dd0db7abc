import numpy as np
import pytest

from recbole_guesr.data.clock import end_of, show_time

DAY, START = 86_400, 1_704_067_200  # 2024-01-01


@pytest.mark.parametrize(
    ("times", "end"),
    [
        (START + DAY * np.array([0, 5, 10, 20]), START + 20 * DAY),
        (START + DAY * np.array([0, 5, 10, 21]), START + 10 * DAY),
        (np.r_[0, START + np.arange(3_000), 4e9, 5e9], START + 2_999),
        (START + DAY * np.array([0, 0, 0, 21]), START + 21 * DAY),
        (np.array([0, 5, 10, 21]), 21),
    ],
)
def test_the_data_ends_before_its_stray_dates(times, end):
    assert end_of(times) == end


@pytest.mark.parametrize(
    ("time", "unit", "shown"),
    [
        (START * 10**9 + 7, "ns", "2024-01-01"),
        (START + 61.5, "s", "2024-01-01 00:01:01"),
        (253_402_214_400.5, "s", "9999-12-31"),
        (1e12, "s", "33658-09-27 01:46:40"),
    ],
)
def test_any_date_can_be_shown(time, unit, shown):
    assert show_time(time, unit) == shown
