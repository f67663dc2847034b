"""Answer quality, end to end."""
