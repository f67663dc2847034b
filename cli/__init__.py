"""The everthread command."""
