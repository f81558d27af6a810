"""What a run leaves: the store, rows, worst cases and requirements."""
