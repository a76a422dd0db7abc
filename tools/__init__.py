"""What the project needs for its own upkeep, and does not ship."""
