"""A search over one model's settings."""
