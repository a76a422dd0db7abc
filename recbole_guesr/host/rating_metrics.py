"""Moved to `recbole_guesr.metrics`."""

from recbole_guesr.metrics import install
from recbole_guesr.metrics.ratings import PerUserMetric

__all__ = ["PerUserMetric", "install"]
