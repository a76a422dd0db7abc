"""Take new rows and items into a saved model, and users out of it."""
