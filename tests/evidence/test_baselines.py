import numpy as np
import pytest

from recbole_guesr.evidence.baselines import PCTM, OwnItems, PCTMSettings, recent_popularity
from tests.evidence.support import everyone, history, random_rows, table


def test_recent_popularity_halves_every_tenth_of_a_period():
    rows = table([1, 2, 3, 4, 5], [1, 1, 2, 2, 3], [0, 0, 0, 90, 100])
    assert recent_popularity(rows, 4) == pytest.approx([0, 2 / 1024, 0.5 + 1 / 1024, 1, 0])


def test_with_no_clock_all_rows_count_alike():
    assert recent_popularity(table([1, 1, 2, 2], [1, 2, 1, 3], [1, 2, 1, 2]), 3).tolist() == [0, 2, 1, 1]


def test_own_items_come_first_by_decayed_rows_and_then_what_is_popular():
    rows = table([1, 1, 1, 1, 2, 2, 2], [1, 2, 2, 3, 4, 5, 5], [0, 70, 80, 90, 95, 100, 100])
    assert np.argsort(-OwnItems(rows, 5).scores(everyone(rows))[0]).tolist() == [2, 3, 1, 5, 4, 0]


@pytest.mark.parametrize("head", [3, 30])
def test_pctm_equals_a_plain_loop(head):
    rows, counts = random_rows(), np.zeros((13, 13))
    settings = PCTMSettings(window=4, tau=5, head=head, popularity_weight=-0.4, max_length=12 + head)
    histories = [[item for item, _ in history(rows, user)] for user in range(1, 7)]
    for items in histories:
        for apart in range(1, 5):
            for first, second in zip(items, items[apart:], strict=False):
                counts[first, second] += apart**-0.5
    for items, found in zip(histories, PCTM(rows, 12, settings).scores(everyone(rows)), strict=True):
        items = items[::-1][: 12 + head]
        recent, older = 0.7 ** np.arange(len(items[:head])), np.ones(len(items[head:]))
        weights = np.append(0.8 * recent / recent.sum(), 0.2 * older / max(len(older), 1))
        expected = weights / weights.sum() @ np.log1p(counts[items] * 12 / 5)
        np.testing.assert_allclose(found, expected - 0.4 * np.log1p(np.bincount(rows.items)), atol=1e-5)
