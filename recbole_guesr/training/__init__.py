"""One run: its settings, training, test, record, resumption and refit."""
