"""Runs turns: from a stored message to its reply. Only this package changes a run's status."""
