"""GUESR and GA-partitioned collaborative filtering as a RecBole plugin."""
