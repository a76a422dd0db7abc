"""Interactions and catalogues in memory, their files, and their splits. No RecBole here."""
