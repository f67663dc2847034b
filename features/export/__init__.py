"""Backups of a home, and restoring from them."""
