"""Small histories for the tests of the array code."""

import numpy as np
from hypothesis import strategies as st

N_ITEMS = 9
histories = st.lists(st.lists(st.integers(1, N_ITEMS - 1), max_size=12), min_size=1, max_size=6).filter(
    lambda sequences: any(len(items) > 1 for items in sequences)
)


def flat(sequences):
    """Items end to end, and offsets."""
    items = np.array([item for each in sequences for item in each], dtype=np.int64)
    return items, np.cumsum([0, *map(len, sequences)])
