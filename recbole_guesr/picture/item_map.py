"""Which items the map shows, where they lie, and whose titles there is room for."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from recbole_guesr.serving.terminal import width_of

MOST_ITEMS, FEWEST_ITEMS, MOST_LABELS, LONGEST_LABEL = 1_000, 4, 48, 30
NO_BUCKET = -1
WIDTH, HEIGHT = 1_200, 680
_MARGIN, _LETTER, _LINE = 24, 7.4, 17  # in the map's units


class Dot(NamedTuple):
    """`label` is the start of the `title`, or is empty where there is no room for it."""

    x: float
    y: float
    radius: float
    bucket: int
    title: str
    label: str
    label_x: float


def choose_items(rows: NDArray, buckets: NDArray) -> pd.DataFrame:
    """Each bucket's most popular item, then each one's second, and so on. Both arrays go by item number.

    -> the columns rows and bucket, by item number.
    """
    items = pd.DataFrame({"rows": rows, "bucket": buckets})[rows > 0]
    items = items.sort_values("rows", ascending=False, kind="stable")
    return items.iloc[np.argsort(items.groupby("bucket").cumcount().to_numpy(), kind="stable")[:MOST_ITEMS]]


def draw(items: pd.DataFrame, vectors: NDArray) -> list[Dot]:
    """`items` are those of `choose_items` with a title each, and `vectors` [items, d] are theirs."""
    places = _places(vectors)
    radii = 2.5 + 6 * np.sqrt(items["rows"] / items["rows"].max())
    dots = []
    taken: list[tuple[float, float, float]] = []
    for (x, y), radius, bucket, title in zip(places, radii, items["bucket"], items["title"], strict=True):
        label = title if len(title) <= LONGEST_LABEL else title[: LONGEST_LABEL - 1].rstrip() + "…"
        reach = _LETTER * width_of(label) / 2
        middle = min(max(x, reach), WIDTH - reach)
        if len(taken) < MOST_LABELS and all(
            abs(y - level) > _LINE or abs(middle - centre) > reach + other + _LETTER
            for centre, level, other in taken
        ):
            taken.append((middle, y, reach))
        else:
            label = ""
        dots.append(Dot(x, y, radius, bucket, title, label, middle))
    return dots


def _places(vectors: NDArray) -> NDArray:
    """t-SNE of the cosines, stretched over the map. [n, d] -> [n, 2]."""
    from sklearn.manifold import TSNE  # slow to import

    perplexity = min(30, (len(vectors) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", init="random", max_iter=500, random_state=0)
    places = tsne.fit_transform(vectors.astype(np.float64))
    shares = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(min=1e-30)
    return _MARGIN + shares * [WIDTH - 2 * _MARGIN, HEIGHT - 2 * _MARGIN]
