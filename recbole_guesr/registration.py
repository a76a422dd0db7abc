"""Moves to models/registry.py."""

from recbole_guesr.models.registry import register

__all__ = ["register"]
