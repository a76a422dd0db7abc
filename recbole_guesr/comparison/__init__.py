"""Several models on one split: the plan, the runs, significance and the report."""
