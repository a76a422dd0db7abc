"""The user-KNN models."""
