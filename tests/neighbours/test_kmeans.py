import numpy as np
import pytest

from recbole_guesr.neighbours import kmeans


def test_centres_move_as_in_a_plain_loop_and_one_without_points_stays(monkeypatch):
    monkeypatch.setattr(kmeans, "_DISTANCES_AT_ONCE", 28)
    points = np.random.default_rng(0).normal(size=(50, 3))
    first = np.vstack([points[:3], [99, 99, 99]])
    centres = first.copy()
    for _ in range(4):
        labels = np.array([np.linalg.norm(centres - point, axis=1).argmin() for point in points])
        assert kmeans.nearest(points, centres).tolist() == labels.tolist()
        centres[:3] = [points[labels == label].mean(axis=0) for label in range(3)]
    assert kmeans.lloyd(points, first, 4) == pytest.approx(centres)
