"""The record, its indexes, and everything that is remembered."""
