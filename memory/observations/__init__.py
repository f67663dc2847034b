"""The observation log, and the two writers that keep it."""
