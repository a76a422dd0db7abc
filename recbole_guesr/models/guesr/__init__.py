"""GUESR, the sequential model."""

from recbole_guesr.models.guesr.model import GUESR

__all__ = ["GUESR"]
