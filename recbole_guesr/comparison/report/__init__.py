"""A comparison's table, figures and page."""
