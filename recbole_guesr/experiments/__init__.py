"""Whole runs: checking settings, training, testing and reporting."""
