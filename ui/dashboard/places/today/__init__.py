"""Today: what is due, what is promised, and what waits for an answer."""
