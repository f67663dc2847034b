"""Forgetting: find all that a text has reached, then leave none of it."""
