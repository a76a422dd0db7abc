"""A picture of what a model has learned, as one HTML page."""
