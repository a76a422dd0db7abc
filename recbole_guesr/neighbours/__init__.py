"""Similarities, user-KNN kernels and partitioners. No RecBole here."""
