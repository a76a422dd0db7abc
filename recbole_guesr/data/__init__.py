"""Reading tables, splitting rows, and the datasets and dataloaders built on them."""
