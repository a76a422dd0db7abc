"""RecBole's datasets and dataloaders, over rows that are split once."""
