import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_guesr.data.clock import has_clock
from recbole_guesr.data.interactions import Catalogue
from recbole_guesr.evidence import graph, own, text, trend
from recbole_guesr.evidence.baselines import recent_popularity
from recbole_guesr.evidence.counts import INPUTS, KINDS, Counts
from recbole_guesr.evidence.sparse import GROUP_SIZE, largest, largest_of_many
from tests.evidence.support import catalogue, everyone, history, random_rows, table

ROWS, ITEMS = random_rows(n_users=3, size=130), catalogue(13)
ALL = np.tile(np.arange(1, 14), (3, 1))
either_step = pytest.mark.parametrize("visits", [False, True])


def steps_of(rows, visits):
    times = sorted({time for _, time in rows})
    return [times.index(time) if visits else place for place, (_, time) in enumerate(rows)]


def views_of(rows, visits):
    """[views, rows]."""
    back = steps_of(rows, visits)[-1] - np.array(steps_of(rows, visits))
    return [weights / weights.sum() for weights in (back == 0, 0.7**back, np.ones(len(rows)))]


def inputs_of(counts, queries):
    return np.concatenate(counts.inputs(queries, counts.past(queries), ALL), axis=1)


@either_step
def test_graph_evidence_equals_a_plain_loop(visits):
    counts, links = Counts.of(ROWS, ITEMS, visits=visits), np.zeros((4, 14, 14))
    for user in (1, 2, 3):
        rows = history(ROWS, user)
        steps = steps_of(rows, visits)
        for i, (item, time) in enumerate(rows):
            for j, (other, other_time) in enumerate(rows):
                if abs(i - j) <= 30 and item != other:
                    apart = steps[j] - steps[i]
                    near = max(abs(apart), 1) ** -0.3
                    after, before = (1 / each if 1 <= each <= 3 else 0 for each in (apart, -apart))
                    together = near / (1 + 100 * abs(time - other_time) / counts.period)
                    scale = math.sqrt(((ROWS.items == item).sum() + 2) * ((ROWS.items == other).sum() + 2))
                    links[:, item, other] += np.array([near, after, before, together]) / scale
    found = graph.link_sums(counts.links, counts.past(everyone(ROWS)), ALL)
    for user in (1, 2, 3):
        rows = history(ROWS, user)
        items = [item for item, _ in rows]
        expected = [view @ link[items, 1:] for link in links for view in views_of(rows, visits)]
        np.testing.assert_allclose(found[user - 1], expected, rtol=1e-5)


@either_step
def test_own_evidence_equals_a_plain_loop(visits):
    counts = Counts.of(ROWS, ITEMS, visits=visits)
    found = own.own_sums(counts.repeats, counts.past(everyone(ROWS)), ALL)
    pairs = set(zip(ROWS.users, ROWS.items, strict=True))
    for user in (1, 2, 3):
        rows, expected = history(ROWS, user), np.zeros((9, 14))
        steps = steps_of(rows, visits)
        for (item, time), step in zip(rows, steps, strict=True):
            back, age = steps[-1] - step, (rows[-1][1] - time) / counts.period
            expected[:5, item] += 1, back == 0, 0.7**back, 0.5 ** (age / 0.2), 0.5 ** (age / 0.8)
        for item in range(14):
            size = (ROWS.items == item).sum()
            repeats = size - sum(each == item for _, each in pairs)
            expected[5, item] = (repeats + 10 * (1 - len(pairs) / len(ROWS))) / (size + 10)
        expected[6:] = [[1 - len(dict(rows)) / len(rows)], [steps[-1] + 1], [len(rows)]]
        np.testing.assert_allclose(found[user - 1], expected[:, 1:], rtol=1e-5)


@pytest.mark.parametrize("at", [-5, 0, 95, 100, 240, 9_000])
def test_demand_equals_a_plain_loop_over_the_rows_until_then(at):
    counts, expected = Counts.of(ROWS, ITEMS, visits=True), np.zeros((4, 14))
    for item, time in zip(ROWS.items, ROWS.times, strict=True):
        if time <= at:
            age = (min(at, ROWS.times.max()) - time) / counts.period
            expected[:3, item] += [0.5 ** (age / half_life) for half_life in trend.HALF_LIVES]
            expected[3, item] = max(expected[3, item], age)
    found = trend.demand_at(counts.demand, counts.periods(np.array([at])), ALL[:1])
    np.testing.assert_allclose(found[0], expected[:, 1:], rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("field", ["titles", "categories"])
def test_text_evidence_equals_a_plain_loop(field):
    documents = [set(), *(set(each.split() if field == "titles" else each) for each in getattr(ITEMS, field))]
    idf = {term: math.log(14 / sum(term in each for each in documents)) for term in set().union(*documents)}
    vectors = np.array([[weight * (term in each) for term, weight in idf.items()] for each in documents])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    vectors *= [sum(term in each for each in documents) > 1 for term in idf]
    counts = Counts.of(ROWS, ITEMS, visits=True)
    found = text.matches(getattr(counts, field), counts.past(everyone(ROWS)), ALL)
    for user in (1, 2, 3):
        rows = history(ROWS, user)
        cosines = vectors[[item for item, _ in rows]] @ vectors[1:].T
        np.testing.assert_allclose(found[user - 1], np.array(views_of(rows, True)) @ cosines, rtol=1e-5)


def test_lateness_equals_a_plain_loop():
    places = {item: [] for item in range(14)}
    for user in (1, 2, 3):
        rows = history(ROWS, user)
        for place, (item, _) in enumerate(rows):
            places[item].append((place + 0.5) / len(rows) - 0.5)
    expected = [10 * sum(each) / (len(each) + 3) for each in places.values()]
    np.testing.assert_allclose(Counts.of(ROWS, ITEMS, visits=False).lateness, expected, atol=1e-6)


def test_titles_match_in_any_case_and_without_spaces():
    terms = text.title_terms(Catalogue(list("abcde"), ["RED-cup", "red", "绿茶", "红茶杯", "?"], [()] * 5))
    assert (terms.columns.tolist(), terms.offsets.tolist()) == ([0, 0, 3, 3], [0, 0, 1, 2, 3, 4, 4])


def test_an_item_with_no_rows_gets_a_vector_like_those_of_its_words():
    items = Catalogue(list("abcdef"), ["tea", "tea", "saw", "saw", "tea", "saw"], [()] * 6)
    counts = Counts.of(table([1] * 4, [1, 2, 3, 4], range(4)), items, visits=False)
    vectors = np.float32([[0], [1], [1], [-1], [-1], [9], [9]])
    guess = 2 / (2 + text.RIDGE)
    assert counts.vectors_from_text(vectors)[1:, 0] == pytest.approx([1, 1, -1, -1, guess, -guess], abs=1e-3)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([1, 2, 3, 1, 2, 3], False),
        ([0, 1, 2, 3, 4, 5], False),
        ([7, 7, 7, 7, 7, 7], False),
        ([1, 3, 4, 2, 5, 6], False),
        ([1, 2, 4, 2, 3, 4], False),
        ([19_000, 19_001, 19_002] * 2, True),
        ([0, 86_400, 172_800] * 2, True),
        ([5, 5, 9, 2, 3, 8], True),
        ([5, 5, 5, 2, 2, 2], True),
    ],
)
def test_only_times_that_compare_between_users_are_a_clock(times, expected):
    assert has_clock(np.repeat([1, 2], 3), np.array(times)) == expected


def test_the_unit_and_origin_of_time_change_no_input():
    later = replace(ROWS, times=ROWS.times * 10**12 + 17 * 10**17)
    first, second = (
        inputs_of(Counts.of(rows, ITEMS, visits=True), everyone(rows, rows.times.max()))
        for rows in (ROWS, later)
    )
    assert first.shape[1] == len(INPUTS) - len(KINDS["network"])
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_a_stray_date_counts_as_the_end_of_the_data():
    end = 1_700_000_000 + ROWS.times.max()
    found = []
    for last in (end, 4_070_908_800):
        times = 1_700_000_000 + ROWS.times
        rows = table([*ROWS.users, 4], [*ROWS.items, 1], [*times, last])
        inputs = inputs_of(Counts.of(rows, ITEMS, visits=True), everyone(replace(ROWS, times=times), end))
        found.append((inputs.tolist(), recent_popularity(rows, 13).tolist()))
    assert found[0] == found[1]


def test_ids_only_reads_no_text_and_no_clock():
    bare, squared = Catalogue(ITEMS.ids, [""] * 13, [()] * 13), replace(ROWS, times=ROWS.times**2)
    first = inputs_of(Counts.of(ROWS, ITEMS, visits=False, ids_only=True), everyone(ROWS, 300))
    second = inputs_of(Counts.of(squared, bare, visits=False, ids_only=True), everyone(squared))
    assert np.array_equal(first, second)


def test_stored_counts_give_the_same_inputs():
    counts = Counts.of(ROWS, ITEMS, visits=True)
    np.savez("counts.npz", **counts.arrays())
    reopened = Counts.from_arrays(dict(np.load("counts.npz")))
    assert np.array_equal(inputs_of(reopened, everyone(ROWS)), inputs_of(counts, everyone(ROWS)))


@pytest.mark.parametrize("name", ["links.columns", "alike.offsets", "titles.offsets", "demand.offsets"])
def test_damaged_counts_are_refused_before_a_kernel_reads_them(name):
    arrays = Counts.of(ROWS, ITEMS, visits=True).arrays()
    arrays[name][-1] += 1_000
    with pytest.raises(ValueError, match=name.split(".")[0]):
        Counts.from_arrays(arrays)


@given(st.lists(st.sampled_from([-1, 0, 1e-12, 0.5, 0.50001, 3, 1e9]), max_size=70), st.integers(0, 12))
def test_the_largest_values_above_zero_are_found(values, count):
    values = np.pad(np.float32(values), (0, GROUP_SIZE - len(values) % GROUP_SIZE))
    expected = sorted(values[values > 0], reverse=True)[:count]
    for places in (largest(values, count), largest_of_many(values, count)):
        assert len(set(places)) == len(places)
        assert sorted(values[places], reverse=True) == expected
