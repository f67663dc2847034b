"""A household on one install: its members, and what they share."""
