import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from recbole_guesr.errors import UserError
from recbole_guesr.neighbours.chromosome import Clusters, Encoding, assign, pair_share

EXAMPLE_2 = Encoding(n_users=20, min_clusters=2, max_clusters=4, min_cluster_size=5, max_pair_share=1)


def example_2_bits(genes):
    text = f"{len(genes):03b}" + "".join(f"{centre:05b}{alpha:04b}" for centre, alpha in genes)
    return np.array(list(text.ljust(39, "0")), dtype=np.uint8)


def as_printed(clusters):
    return [(centre + 1, size - 1) for centre, size in zip(*clusters, strict=True)]


def test_example_1_takes_164_bits():
    encoding = Encoding(n_users=200, min_clusters=2, max_clusters=10, min_cluster_size=20, max_pair_share=1)
    assert encoding.widths == (4, 8, 8)
    assert sum(encoding.gene_widths) == 164


def test_example_2_takes_39_bits():
    assert EXAMPLE_2.widths == (3, 5, 4)
    assert sum(EXAMPLE_2.gene_widths) == 39


@pytest.mark.parametrize(
    "genes",
    [[(2, 4), (5, 14)], [(10, 4), (5, 4), (15, 4), (1, 4)], [(1, 4), (4, 4), (5, 4), (8, 4)]],
    ids="abd",
)
def test_example_2_decodes_as_printed(genes):
    assert as_printed(EXAMPLE_2.decode(example_2_bits(genes))) == genes


def test_example_2c_has_one_user_too_many_and_is_repaired():
    assert as_printed(EXAMPLE_2.decode(example_2_bits([(1, 4), (5, 8), (15, 6)]))) == [
        (1, 4),
        (5, 7),
        (15, 6),
    ]


def test_centres_out_of_range_wrap_and_repeats_move_on():
    assert EXAMPLE_2.decode(example_2_bits([(20, 4), (0, 4), (21, 4), (25, 4)])).centres == (19, 0, 1, 4)


def test_earlier_genes_pick_first_but_never_take_a_centre():
    def nearest_first(centre):
        return np.argsort(np.abs(np.arange(6) - centre), kind="stable")

    assert assign(Clusters((2, 3), (4, 2)), nearest_first).tolist() == [0, 0, 0, 1, 0, 1]
    assert assign(Clusters((3, 2), (2, 4)), nearest_first).tolist() == [1, 1, 1, 0, 0, 1]


@given(
    n_users=st.integers(1, 300),
    fewest=st.integers(1, 5),
    extra=st.integers(0, 12),
    least_size=st.integers(1, 12),
    budget=st.floats(0.05, 1),
    seed=st.integers(0, 1000),
)
def test_every_bit_string_decodes_to_a_valid_partition(n_users, fewest, extra, least_size, budget, seed):
    most = min(fewest + extra, n_users // least_size)
    assume(
        most >= fewest and pair_share([len(part) for part in np.array_split(range(n_users), most)]) <= budget
    )
    encoding, rng = Encoding(n_users, fewest, fewest + extra, least_size, budget), np.random.default_rng(seed)
    for density in [0, 1, 0.1, 0.9, *[0.5] * 20]:
        clusters = encoding.decode((rng.random(sum(encoding.gene_widths)) < density).astype(np.uint8))
        labels = assign(clusters, lambda _: rng.permutation(n_users))
        sizes = np.bincount(labels)
        assert len(labels) == n_users
        assert tuple(sizes) == clusters.sizes
        assert labels[list(clusters.centres)].tolist() == list(range(len(sizes)))
        assert fewest <= len(sizes) <= most
        assert sizes.min() >= least_size
        assert pair_share(sizes) <= budget


def test_pair_share_counts_pairs_within_clusters():
    assert pair_share([3, 2]) == (3 + 1) / 10
    assert pair_share([5]) == pair_share([1]) == 1


@pytest.mark.parametrize(
    ("limits", "message"),
    [((20, 5, 8, 5, 1), "20 users cannot fill min_clusters=5"), ((20, 2, 4, 5, 0.1), "max_pair_share=0.1")],
)
def test_impossible_limits_are_refused(limits, message):
    with pytest.raises(UserError, match=message):
        _ = Encoding(*limits).gene_widths
