"""Faster forms of `sequence`, for a CPU. Matrix products stay with torch, and numba does all between them."""
