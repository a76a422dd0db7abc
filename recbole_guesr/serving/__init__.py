"""Model files that stand alone, and recommendations from them."""
