"""The check of replies for false claims."""
